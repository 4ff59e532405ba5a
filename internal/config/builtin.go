package config

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// builtInGroups says of each API group whether its kinds refuse a finalizer that has no "/". The chart's files/built-in.yaml has the
// same list.
var builtInGroups = map[string]bool{
	"": true, "apps": true, "autoscaling": true, "batch": true, "certificates.k8s.io": true, "discovery.k8s.io": true,
	"events.k8s.io": true, "flowcontrol.apiserver.k8s.io": true, "networking.k8s.io": true, "rbac.authorization.k8s.io": true,
	"resource.k8s.io": true, "scheduling.k8s.io": true, "storage.k8s.io": true, "storagemigration.k8s.io": true,

	"admissionregistration.k8s.io": false, "apiextensions.k8s.io": false, "apiregistration.k8s.io": false,
	"coordination.k8s.io": false, "node.k8s.io": false, "policy": false,
}

// standardFinalizers need no "/" on any kind.
var standardFinalizers = []string{"kubernetes", "orphan", "foregroundDeletion"}

// Uninjectable returns an error for each finalizer that the rule injects and its kind refuses.
func Uninjectable(rule *policy.Rule) (errs field.ErrorList) {
	for i, name := range rule.Finalizers {
		if rule.Inject && builtInGroups[rule.Group] && !strings.Contains(name, "/") && !slices.Contains(standardFinalizers, name) {
			errs = append(errs, field.Invalid(field.NewPath("rules", rule.Name, "finalizers").Index(i), name, fmt.Sprintf(
				"Kubernetes refuses it on %s, so injecting it would make every write fail. Give it a domain, as in example.com/name",
				rule.Resource)))
		}
	}
	return errs
}

// InjectsEverywhere returns a warning if the rule injects into a built-in kind with no label to opt in by.
func InjectsEverywhere(rule *policy.Rule) string {
	if _, builtIn := builtInGroups[rule.Group]; !builtIn || !rule.Inject || !rule.Scope().Matches(labels.Set{}) {
		return ""
	}
	return fmt.Sprintf("rule %s injects into ALL %s, as it has no selector that asks for a label. "+
		"Each deletion will hang until a releaser removes the finalizer, even after an uninstall", rule.Name, rule.Resource)
}
