package doctor

import (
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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

func (d *doctor) webhookEntries() {
	if d.stopped(checkEntries, d.entries.err, fixTryAgain()) {
		return
	}
	found := d.compareEntries()
	if len(found.problems) > 0 {
		d.report(checkEntries, Failed, strings.Join(found.problems, "; "), d.fixReapply(found.remove...))
		return
	}
	detail := fmt.Sprintf("%d webhooks match the config", len(d.entries.value))
	if found.excluded != nil {
		detail += "; the cluster limits them to namespaces that match " + labels.NewSelector().Add(found.excluded...).String()
	}
	d.report(checkEntries, OK, detail, "")
}

// comparison is how the installed webhooks differ from what the config asks for.
type comparison struct {
	problems []string
	// remove holds the webhooks that applying the Helm release again would not put right.
	remove []entry
	// excluded holds the terms that the cluster has added to the webhooks' namespaceSelector, as AKS and GKE Autopilot do.
	excluded labels.Requirements
}

func (f *facts) compareEntries() (found comparison) {
	if f.installed == nil || f.entries.err != nil {
		return found
	}
	want := f.wantedEntries()
	for _, e := range f.entries.value {
		w, isWanted := want[e.Name]
		delete(want, e.Name)
		if !isWanted {
			found.problems = append(found.problems, e.Name+" is not in the config")
			found.remove = append(found.remove, e)
		} else if part := found.difference(e, w, f.installed.Key); part != "" {
			found.problems = append(found.problems, e.Name+" has the wrong "+part)
			found.remove = append(found.remove, e)
		} else if !w.hasPath(ptr.Deref(e.ClientConfig.Service.Path, "")) {
			found.problems = append(found.problems, e.Name+" has the wrong path, so it was rendered from another config")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		found.problems = append(found.problems, name+" is missing")
	}
	return found
}

// difference names the first part of the webhook, other than its path, that is not as wanted.
func (c *comparison) difference(e entry, w wanted, ours client.ObjectKey) string {
	service := e.ClientConfig.Service
	switch {
	case service == nil || service.Namespace != ours.Namespace || service.Name != ours.Name:
		return "Service"
	case *e.FailurePolicy != w.failure:
		return "failurePolicy"
	case slices.ContainsFunc(w.resources, func(r schema.GroupResource) bool { return !covers(e, r, w.operation) }):
		return "rules"
	case !c.acceptNamespaces(e.NamespaceSelector, w.namespaces):
		return "namespaceSelector"
	case w.objects != nil && !sameSelector(e.ObjectSelector, w.objects):
		return "objectSelector"
	case w.rule != nil && !namesFinalizers(e, w.rule):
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

func namesFinalizers(e entry, rule *policy.Rule) bool {
	if len(e.MatchConditions) != 1 {
		return false
	}
	for _, finalizer := range rule.Finalizers {
		if finalizer == policy.Any { // The expression names what it leaves out.
			finalizer = metav1.FinalizerDeleteDependents
		}
		if !strings.Contains(e.MatchConditions[0].Expression, strconv.Quote(finalizer)) {
			return false
		}
	}
	return true
}

// acceptNamespaces reports whether the selector is the wanted one plus exclusions. It notes the exclusions.
func (c *comparison) acceptNamespaces(selector *metav1.LabelSelector, want labels.Selector) bool {
	got, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return false
	}
	gotTerms, _ := got.Requirements()
	wantTerms, _ := want.Requirements()
	for _, term := range gotTerms {
		switch {
		case slices.ContainsFunc(wantTerms, term.Equal), slices.ContainsFunc(c.excluded, term.Equal):
		case term.Operator() == selection.NotIn, term.Operator() == selection.DoesNotExist:
			c.excluded = append(c.excluded, term)
		default:
			return false
		}
	}
	isMissing := func(term labels.Requirement) bool { return !slices.ContainsFunc(gotTerms, term.Equal) }
	return !slices.ContainsFunc(wantTerms, isMissing)
}
