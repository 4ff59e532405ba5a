package doctor

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// wanted is what the config asks of one webhook.
type wanted struct {
	path       string
	route      *webhooks.Route // It stands for the path, if it is set.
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
			want[webhooks.Name(rule.Name, role)] = f.wantedOf(rule, role)
		}
	}
	if len(f.config.Children) > 0 {
		want[webhooks.Observer] = wanted{
			path: webhooks.ObserverPath, failure: registrationv1.Ignore, operation: registrationv1.Delete,
			resources: f.config.Children, namespaces: f.config.Namespaces,
		}
	}
	if settings := f.config.DeletionOrder; settings.Mode != deletes.Off {
		resources := append(inGroups(settings.AllGroups(), policy.Any), capi.CRDType.GroupResource())
		if settings.Secrets {
			resources = append(resources, capi.SecretType.GroupResource())
		}
		want[webhooks.Closed] = f.wantedRoute(webhooks.ClosedHook, registrationv1.Delete, resources)
		want[webhooks.Open] = f.wantedRoute(webhooks.OpenHook, registrationv1.Delete, append(slices.Clone(resources), capi.Namespaces))
		want[webhooks.Edits] = f.wantedRoute(webhooks.EditsHook, registrationv1.Update, []schema.GroupResource{capi.Clusters})
	}
	want[webhooks.Probe] = wanted{
		path: webhooks.ProbePath, failure: registrationv1.Fail, operation: registrationv1.Create,
		resources: []schema.GroupResource{{Resource: "podtemplates"}}, namespaces: labels.Everything(),
	}
	return want
}

func (f *facts) wantedRoute(hook webhooks.Hook, operation registrationv1.OperationType, resources []schema.GroupResource) wanted {
	w := wanted{
		route:   &webhooks.Route{Mode: f.config.DeletionOrder.Mode, Hook: hook, Protection: f.config.Protection},
		failure: registrationv1.Ignore, operation: operation, resources: resources,
		namespaces: f.config.Namespaces, objects: labels.Everything(),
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
	got, err := webhooks.ParseRoute(path)
	hasProtection := got.Protection == nil || got.Protection.String() == w.route.Protection.String()
	return err == nil && got.Mode == w.route.Mode && got.Hook == w.route.Hook && hasProtection
}

// rolesOf returns the roles of the rule's webhooks that can ever act.
func rolesOf(rule *policy.Rule) []webhooks.Role {
	repairsInDeny := rule.Inject || len(rule.RestoreWhenAdding) > 0
	switch {
	case rule.Mode == policy.ModeAudit:
		return []webhooks.Role{webhooks.Guard}
	case rule.Mode == policy.ModeDeny && !repairsInDeny:
		return []webhooks.Role{webhooks.Guard, webhooks.Witness}
	}
	return []webhooks.Role{webhooks.Guard, webhooks.Witness, webhooks.Mutate}
}

func (f *facts) wantedOf(rule *policy.Rule, role webhooks.Role) wanted {
	stamp := webhooks.StampOf(rule, f.config.Digest)
	w := wanted{
		path: webhooks.Path(rule.Name, role, stamp), failure: registrationv1.Ignore, operation: registrationv1.Update,
		resources: inGroups(rule.APIGroups(), rule.Resource), namespaces: f.config.Namespaces, objects: rule.Scope(), rule: rule,
	}
	if role == webhooks.Guard && stamp.Enforces {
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
