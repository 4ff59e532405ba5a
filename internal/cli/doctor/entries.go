package doctor

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func (d *doctor) webhookEntries() {
	if d.stopped(checkEntries, d.entries.err, fixTryAgain()) {
		return
	}
	if d.rendered() == nil {
		d.report(checkEntries, NotChecked, "the chart has not recorded what it rendered; it does so from version 0.5.0", "")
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

// rendering is what the chart has rendered for one webhook.
type rendering struct {
	FailurePolicy     registrationv1.FailurePolicyType    `json:"failurePolicy"`
	Path              string                              `json:"path"`
	Rules             []registrationv1.RuleWithOperations `json:"rules"`
	NamespaceSelector metav1.LabelSelector                `json:"namespaceSelector"`
	ObjectSelector    metav1.LabelSelector                `json:"objectSelector"`
	// Filter is the digest of its matchConditions.
	Filter string `json:"filter"`
}

// rendered returns the chart's own record of its webhooks, by name. It is nil if there is none that can be read.
func (f *facts) rendered() (byName map[string]rendering) {
	if json.Unmarshal([]byte(f.installed.Validating.Annotations[webhooks.RenderedAnnotation]), &byName) != nil {
		return nil
	}
	return byName
}

func filterDigest(conditions []registrationv1.MatchCondition) string {
	var filter []byte
	for _, condition := range conditions {
		filter = append(filter, condition.Expression...)
	}
	return fmt.Sprintf("%x", sha256.Sum256(filter))
}

// comparison is how the installed webhooks differ from what the chart rendered.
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
	want := f.rendered()
	for _, e := range f.entries.value {
		w, isWanted := want[e.Name]
		delete(want, e.Name)
		if !isWanted || f.hasLostItsRule(e) {
			found.problems = append(found.problems, e.Name+" is not in the config")
			found.remove = append(found.remove, e)
		} else if part := found.difference(e, w, f.installed.Key); part != "" {
			found.problems = append(found.problems, e.Name+" has the wrong "+part)
			found.remove = append(found.remove, e)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		found.problems = append(found.problems, name+" is missing")
	}
	if f.installed.Validating.Annotations[webhooks.DigestAnnotation] != f.config.Digest {
		found.problems = append(found.problems, "the webhooks were rendered from another config")
	}
	return found
}

// hasLostItsRule reports whether it is a webhook of a rule that the config lacks. After a rollback that has failed halfway, the
// chart's record is as stale as the webhooks.
func (f *facts) hasLostItsRule(e entry) bool {
	rule, isOfRule := webhooks.RuleOf(e.Name)
	return isOfRule && !slices.ContainsFunc(f.config.Rules, func(r *policy.Rule) bool { return r.Name == rule })
}

// difference names the first part of the webhook that is not as it was rendered.
func (c *comparison) difference(e entry, want rendering, ours client.ObjectKey) string {
	service := e.ClientConfig.Service
	switch {
	case service == nil || service.Namespace != ours.Namespace || service.Name != ours.Name:
		return "Service"
	case ptr.Deref(service.Path, "") != want.Path:
		return "path"
	case *e.FailurePolicy != want.FailurePolicy:
		return "failurePolicy"
	case !equality.Semantic.DeepEqual(e.Rules, want.Rules):
		return "rules"
	case !c.acceptNamespaces(e.NamespaceSelector, &want.NamespaceSelector):
		return "namespaceSelector"
	case !equality.Semantic.DeepEqual(ptr.Deref(e.ObjectSelector, metav1.LabelSelector{}), want.ObjectSelector):
		return "objectSelector"
	case filterDigest(e.MatchConditions) != want.Filter:
		return "matchConditions"
	}
	return ""
}

// acceptNamespaces reports whether the selector is the wanted one plus exclusions. It notes the exclusions.
func (c *comparison) acceptNamespaces(installed, rendered *metav1.LabelSelector) bool {
	got, gotErr := metav1.LabelSelectorAsSelector(installed)
	want, wantErr := metav1.LabelSelectorAsSelector(rendered)
	if gotErr != nil || wantErr != nil {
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
