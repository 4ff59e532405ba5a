package doctor

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// wanted is what the config asks of one webhook.
type wanted struct {
	path       string
	route      *entries.Route // It stands for the path, if it is set.
	failure    registrationv1.FailurePolicyType
	operation  registrationv1.OperationType
	resources  []schema.GroupResource
	namespaces labels.Selector
	objects    labels.Selector // nil if it is not checked
	rule       *policy.Rule    // nil for a webhook that belongs to no rule
}

// wantedEntries returns the webhooks that should have rules, by name.
func (f *facts) wantedEntries() map[string]wanted {
	want := map[string]wanted{}
	for _, rule := range f.config.Rules {
		for _, role := range rolesOf(rule) {
			want[entries.Name(rule.Name, role)] = f.wantedOf(rule, role)
		}
	}
	if len(f.config.Children) > 0 {
		want[entries.Observer] = wanted{
			path: entries.ObserverPath, failure: registrationv1.Ignore, operation: registrationv1.Delete,
			resources: f.config.Children, namespaces: f.config.Namespaces,
		}
	}
	if settings := f.config.DeletionOrder; settings.Mode != deletes.Off {
		resources := append(inGroups(settings.AllGroups(), policy.Any), capi.CRDType.GroupResource())
		if settings.Secrets {
			resources = append(resources, capi.SecretType.GroupResource())
		}
		want[entries.Closed] = f.wantedRoute(entries.ClosedHook, registrationv1.Delete, resources)
		want[entries.Open] = f.wantedRoute(entries.OpenHook, registrationv1.Delete, append(slices.Clone(resources), capi.Namespaces))
		want[entries.Edits] = f.wantedRoute(entries.EditsHook, registrationv1.Update, []schema.GroupResource{capi.Clusters})
	}
	want[entries.Probe] = wanted{
		path: entries.ProbePath, failure: registrationv1.Fail, operation: registrationv1.Create,
		resources: []schema.GroupResource{{Resource: "podtemplates"}}, namespaces: labels.Everything(),
	}
	return want
}

func (f *facts) wantedRoute(hook entries.Hook, operation registrationv1.OperationType, resources []schema.GroupResource) wanted {
	w := wanted{
		route:   &entries.Route{Mode: f.config.DeletionOrder.Mode, Hook: hook, Protection: f.config.Protection},
		failure: registrationv1.Ignore, operation: operation, resources: resources, namespaces: f.config.Namespaces, objects: labels.Everything(),
	}
	if w.route.FailsClosed() {
		w.failure = registrationv1.Fail
	}
	return w
}

// hasPath reports whether a webhook's path says what is wanted.
func (w wanted) hasPath(path string) bool {
	if w.route == nil {
		return path == w.path
	}
	got, err := entries.ParseRoute(path)
	hasProtection := got.Protection == nil || got.Protection.String() == w.route.Protection.String()
	return err == nil && got.Mode == w.route.Mode && got.Hook == w.route.Hook && hasProtection
}

// rolesOf returns the roles of the rule's webhooks that can ever act.
func rolesOf(rule *policy.Rule) []entries.Role {
	repairsInDeny := rule.Inject || len(rule.RestoreWhenAdding) > 0
	switch {
	case rule.Mode == policy.ModeAudit:
		return []entries.Role{entries.Guard}
	case rule.Mode == policy.ModeDeny && !repairsInDeny:
		return []entries.Role{entries.Guard, entries.Witness}
	}
	return []entries.Role{entries.Guard, entries.Witness, entries.Mutate}
}

func (f *facts) wantedOf(rule *policy.Rule, role entries.Role) wanted {
	stamp := entries.StampOf(rule, f.config.Digest)
	w := wanted{
		path: entries.Path(rule.Name, role, stamp), failure: registrationv1.Ignore, operation: registrationv1.Update,
		resources: inGroups(rule.APIGroups(), rule.Resource), namespaces: f.config.Namespaces, objects: rule.Scope(), rule: rule,
	}
	if role == entries.Guard && stamp.Enforces {
		w.failure = registrationv1.Fail
	}
	return w
}

func inGroups(groups []string, resource string) (all []schema.GroupResource) {
	for _, group := range groups {
		all = append(all, schema.GroupResource{Group: group, Resource: resource})
	}
	return all
}
