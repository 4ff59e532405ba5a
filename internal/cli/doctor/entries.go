package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// entry holds a mutating webhook too, as far as the two kinds agree.
type entry = registrationv1.ValidatingWebhook

// wanted is what the config asks of one entry.
type wanted struct {
	path      string
	failure   registrationv1.FailurePolicyType
	operation registrationv1.OperationType
	resources []schema.GroupResource
	rule      *policy.Rule // nil for the observer
}

func (d *doctor) registration(ctx context.Context) {
	entries := slices.Clone(d.installed.Validating.Webhooks)
	mutating := &registrationv1.MutatingWebhookConfiguration{}
	if !d.stopped(checkEntries, d.Get(ctx, client.ObjectKey{Name: d.installed.Validating.Name}, mutating), reinstall) {
		for _, m := range mutating.Webhooks {
			entries = append(entries, entry{
				Name: m.Name, ClientConfig: m.ClientConfig, Rules: m.Rules, FailurePolicy: m.FailurePolicy,
				ObjectSelector: m.ObjectSelector, NamespaceSelector: m.NamespaceSelector, MatchConditions: m.MatchConditions,
			})
		}
		d.entries(entries)
	}

	deployment := &appsv1.Deployment{}
	if err := d.Get(ctx, d.installed.Key, deployment); err != nil {
		d.stopped(checkReplicas, err, reinstall)
		d.report(checkCABundle, NotChecked, "the Deployment, which names the Secret, is unknown", "")
	} else {
		d.replicas(deployment)
		d.caBundle(ctx, deployment, entries)
	}
	d.certificate(ctx)
}

func (d *doctor) replicas(deployment *appsv1.Deployment) {
	ready, want := deployment.Status.ReadyReplicas, *deployment.Spec.Replicas
	detail := fmt.Sprintf("%d of %d ready", ready, want)
	if ready == 0 || ready < want {
		d.report(checkReplicas, Warning, detail, fmt.Sprintf("see kubectl describe pods -n %s", deployment.Namespace))
		return
	}
	d.report(checkReplicas, OK, detail, "")
}

func (d *doctor) entries(entries []entry) {
	want := d.wantedEntries()
	var problems []string
	for _, e := range entries {
		w, ok := want[e.Name]
		delete(want, e.Name)
		if !ok {
			problems = append(problems, e.Name+" is not in the config")
		} else if part := d.difference(e, w); part != "" {
			problems = append(problems, e.Name+" has the wrong "+part)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		problems = append(problems, name+" is missing")
	}
	if len(problems) > 0 {
		d.report(checkEntries, Failed, strings.Join(problems, "; "), reinstall)
		return
	}
	d.report(checkEntries, OK, fmt.Sprintf("%d entries match the config", len(entries)), "")
}

func (d *doctor) wantedEntries() map[string]wanted {
	const domain = ".topology-guard.io"
	want, c := map[string]wanted{}, d.installed.Config
	for _, rule := range c.Rules {
		add := func(role, path string, failure registrationv1.FailurePolicyType) {
			want[rule.Name+"."+role+domain] = wanted{path, failure, registrationv1.Update, []schema.GroupResource{rule.GroupResource()}, rule}
		}
		add("witness", "/witness/"+rule.Name+"/"+c.Digest, registrationv1.Ignore)
		if rule.Mode == policy.ModeAudit {
			add("guard", "/validate/"+rule.Name, registrationv1.Ignore)
		} else {
			add("guard", "/validate/"+rule.Name, registrationv1.Fail)
			add("mutate", "/mutate/"+rule.Name, registrationv1.Ignore)
		}
	}
	if len(c.Children) > 0 {
		want["observer"+domain] = wanted{"/observe", registrationv1.Ignore, registrationv1.Delete, c.Children, nil}
	}
	return want
}

// difference names the first part of the entry that is not as wanted.
func (d *doctor) difference(e entry, w wanted) string {
	service := e.ClientConfig.Service
	switch {
	case service == nil || (client.ObjectKey{Namespace: service.Namespace, Name: service.Name}) != d.installed.Key:
		return "Service"
	case service.Path == nil || *service.Path != w.path:
		return "path, so it was rendered from another config"
	case *e.FailurePolicy != w.failure:
		return "failurePolicy"
	case slices.ContainsFunc(w.resources, func(r schema.GroupResource) bool { return !covers(e, r, w.operation) }):
		return "rules"
	case !sameSelector(e.NamespaceSelector, d.installed.Config.Namespaces):
		return "namespaceSelector"
	case w.rule == nil:
		return ""
	case !sameSelector(e.ObjectSelector, w.rule.Scope()):
		return "objectSelector"
	case len(e.MatchConditions) != 1, slices.ContainsFunc(w.rule.Finalizers, func(finalizer string) bool {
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
