package doctor

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// wanted is what the config asks of one webhook.
type wanted struct {
	path       string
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
	onDelete := func(path string, resources []schema.GroupResource) wanted {
		return wanted{
			path: path, failure: registrationv1.Ignore, operation: registrationv1.Delete, resources: resources, namespaces: f.config.Namespaces,
		}
	}
	if len(f.config.Children) > 0 {
		want[entries.Observer] = onDelete(entries.ObserverPath, f.config.Children)
	}
	if settings := f.config.DeletionOrder; settings.Mode != order.Off {
		resources := inGroups(settings.Groups, policy.Any)
		if settings.Secrets {
			resources = append(resources, schema.GroupResource{Resource: "secrets"})
		}
		if f.config.HasProtection {
			resources = append(resources, capi.Clusters, capi.MachineDeployments, capi.Namespaces, capi.CRDType.GroupResource())
			protect := onDelete(entries.ProtectPath+string(settings.Mode), []schema.GroupResource{capi.Clusters})
			protect.objects = f.config.Protection
			if settings.Mode == order.Deny {
				protect.failure = registrationv1.Fail
			}
			want[entries.Protect] = protect
		}
		want[entries.Order] = onDelete(entries.OrderPath+string(settings.Mode), resources)
	}
	want[entries.Probe] = wanted{
		path: entries.ProbePath, failure: registrationv1.Fail, operation: registrationv1.Create,
		resources: []schema.GroupResource{{Resource: "podtemplates"}}, namespaces: labels.Everything(),
	}
	return want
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
