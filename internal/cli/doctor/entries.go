package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	mutatingKind   = "mutatingwebhookconfiguration"
	validatingKind = "validatingwebhookconfiguration"
)

// entry holds a mutating webhook too, as far as the two kinds agree.
type entry struct {
	registrationv1.ValidatingWebhook
	kind string
}

// wanted is what the config asks of one entry.
type wanted struct {
	path       string
	failure    registrationv1.FailurePolicyType
	operation  registrationv1.OperationType
	resources  []schema.GroupResource
	namespaces labels.Selector
	rule       *policy.Rule // nil for the observer and the probe
}

// registration checks the entries, and what the API server needs in order to call them.
func (d *doctor) registration(ctx context.Context) {
	for _, v := range d.installed.Validating.Webhooks {
		d.live = append(d.live, entry{v, validatingKind})
	}
	mutating := &registrationv1.MutatingWebhookConfiguration{}
	err := d.Get(ctx, client.ObjectKey{Name: d.installed.Validating.Name}, mutating)
	for _, m := range mutating.Webhooks {
		d.live = append(d.live, entry{registrationv1.ValidatingWebhook{
			Name: m.Name, ClientConfig: m.ClientConfig, Rules: m.Rules, FailurePolicy: m.FailurePolicy,
			ObjectSelector: m.ObjectSelector, NamespaceSelector: m.NamespaceSelector, MatchConditions: m.MatchConditions,
		}, mutatingKind})
	}
	d.live = slices.DeleteFunc(d.live, func(e entry) bool { return len(e.Rules) == 0 }) // A dormant entry is never called.
	// If the mutating configuration is gone, its entries are missing, and the others may be wrong as well.
	if !d.stopped(checkEntries, client.IgnoreNotFound(err), fixTryAgain()) {
		d.entries()
	}
	if d.replicas(ctx) {
		d.caBundle(ctx)
	} else {
		d.report(checkCABundle, NotChecked, "the Deployment, which names the Secret, is unknown", "")
	}
	d.certificate(ctx)
}

func (d *doctor) entries() {
	want := d.wantedEntries()
	var problems []string
	var remove []entry
	for _, e := range d.live {
		w, ok := want[e.Name]
		delete(want, e.Name)
		if !ok {
			problems, remove = append(problems, e.Name+" is not in the config"), append(remove, e)
		} else if part := d.difference(e, w); part != "" {
			problems, remove = append(problems, e.Name+" has the wrong "+part), append(remove, e)
		} else if path := e.ClientConfig.Service.Path; path == nil || *path != w.path {
			problems = append(problems, e.Name+" has the wrong path, so it was rendered from another config")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		problems = append(problems, name+" is missing")
	}
	if len(problems) > 0 {
		d.report(checkEntries, Failed, strings.Join(problems, "; "), d.fixReapply(remove...))
		return
	}
	detail := fmt.Sprintf("%d entries match the config", len(d.live))
	if d.excluded != nil {
		detail += "; the cluster limits them to namespaces that match " + labels.NewSelector().Add(d.excluded...).String()
	}
	d.report(checkEntries, OK, detail, "")
}

// stamped reports false for chart 0.1.0, which has neither stamps in its paths nor a probe.
func (d *doctor) stamped() bool { return d.config.Installation != "" }

func (d *doctor) wantedEntries() map[string]wanted {
	want, c := map[string]wanted{}, d.config
	for _, rule := range c.Rules {
		stamp := entries.StampOf(rule, c.Digest)
		var resources []schema.GroupResource
		for _, group := range rule.APIGroups() {
			resources = append(resources, schema.GroupResource{Group: group, Resource: rule.Resource})
		}
		add := func(role entries.Role, failure registrationv1.FailurePolicyType) {
			path := entries.Path(rule.Name, role, stamp)
			if !d.stamped() {
				path = entries.UnstampedPath(rule.Name, role, c.Digest)
			}
			want[entries.Name(rule.Name, role)] = wanted{path, failure, registrationv1.Update, resources, c.Namespaces, rule}
		}
		if stamp.Enforces {
			add(entries.Guard, registrationv1.Fail)
		} else {
			add(entries.Guard, registrationv1.Ignore)
		}
		// Chart 0.1.0 has entries that can never act.
		if stamp.Enforces || !d.stamped() {
			add(entries.Witness, registrationv1.Ignore)
		}
		if stamp.Enforces && (rule.Mode == policy.ModeRestore || rule.Inject || !d.stamped()) {
			add(entries.Mutate, registrationv1.Ignore)
		}
	}
	if len(c.Children) > 0 {
		want[entries.Observer] = wanted{entries.ObserverPath, registrationv1.Ignore, registrationv1.Delete, c.Children, c.Namespaces, nil}
	}
	if settings := c.DeletionOrder; settings.Mode != order.Off {
		var resources []schema.GroupResource
		for _, group := range settings.Groups {
			resources = append(resources, schema.GroupResource{Group: group, Resource: policy.Any})
		}
		if settings.Secrets {
			resources = append(resources, schema.GroupResource{Resource: "secrets"})
		}
		want[entries.Order] = wanted{entries.OrderPath + string(settings.Mode), registrationv1.Ignore, registrationv1.Delete, resources, c.Namespaces, nil}
	}
	if d.stamped() {
		want[entries.Probe] = wanted{entries.ProbePath, registrationv1.Fail, registrationv1.Create, []schema.GroupResource{{Resource: "podtemplates"}}, labels.Everything(), nil}
	}
	return want
}

// difference names the first part of the entry, other than its path, that is not as wanted.
func (d *doctor) difference(e entry, w wanted) string {
	service := e.ClientConfig.Service
	switch {
	case service == nil || (client.ObjectKey{Namespace: service.Namespace, Name: service.Name}) != d.installed.Key:
		return "Service"
	case *e.FailurePolicy != w.failure:
		return "failurePolicy"
	case slices.ContainsFunc(w.resources, func(r schema.GroupResource) bool { return !covers(e, r, w.operation) }):
		return "rules"
	case !d.acceptNamespaces(e.NamespaceSelector, w.namespaces):
		return "namespaceSelector"
	case w.rule == nil:
		return ""
	case !sameSelector(e.ObjectSelector, w.rule.Scope()):
		return "objectSelector"
	case len(e.MatchConditions) != 1, slices.ContainsFunc(w.rule.Finalizers, func(finalizer string) bool {
		if finalizer == policy.Any { // The expression names what it leaves out.
			finalizer = metav1.FinalizerDeleteDependents
		}
		return !strings.Contains(e.MatchConditions[0].Expression, strconv.Quote(finalizer))
	}):
		return "matchConditions"
	}
	return ""
}

func covers(e entry, resource schema.GroupResource, operation registrationv1.OperationType) bool {
	return slices.ContainsFunc(e.Rules, func(r registrationv1.RuleWithOperations) bool {
		return slices.Contains(r.APIGroups, resource.Group) && slices.Contains(r.Resources, resource.Resource) &&
			slices.Contains(r.Operations, operation)
	})
}

func sameSelector(selector *metav1.LabelSelector, want labels.Selector) bool {
	got, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && got.String() == want.String()
}

// acceptNamespaces reports whether the selector is the wanted one, but for exclusions, which it notes. AKS and GKE
// Autopilot add some to every entry.
func (d *doctor) acceptNamespaces(selector *metav1.LabelSelector, want labels.Selector) bool {
	got, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return false
	}
	gotTerms, _ := got.Requirements()
	wantTerms, _ := want.Requirements()
	for _, term := range gotTerms {
		switch {
		case slices.ContainsFunc(wantTerms, term.Equal), slices.ContainsFunc(d.excluded, term.Equal):
		case term.Operator() == selection.NotIn, term.Operator() == selection.DoesNotExist:
			d.excluded = append(d.excluded, term)
		default:
			return false
		}
	}
	return !slices.ContainsFunc(wantTerms, func(term labels.Requirement) bool { return !slices.ContainsFunc(gotTerms, term.Equal) })
}
