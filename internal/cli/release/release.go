// Package release removes finalizers with a stated reason. It needs only the API server, so it works while the service is down.
package release

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Released is one finalizer that was removed.
type Released struct {
	Object    string `json:"object"`    // As kubectl takes it: RESOURCE/NAME.
	Namespace string `json:"namespace"` // Empty if it has none.
	Finalizer string `json:"finalizer"` // The finalizer's name.
	// Rule is empty if none protects it.
	Rule    string `json:"rule"`
	Skipped string `json:"skippedCleanup"` // What its controller would have done first.
	// ProviderIDs name the object's machines, and what else it leaves behind.
	ProviderIDs []string `json:"providerIDs,omitempty"`
	// Returns says that the object is live and in the scope of a rule that injects, so the finalizer will come back.
	Returns bool `json:"returns"`
	DryRun  bool `json:"dryRun"` // Nothing was stored.
}

// Columns are the headings of Released.Cells.
var Columns = []string{"object", "released", "skipped cleanup"}

// Cells implements output.Row.
func (r Released) Cells() []string { return []string{r.Object, r.Finalizer, r.Skipped} }

func (r *run) describe(s Step) (released []Released) {
	rules, bare := map[string]*policy.Rule{}, &metav1.ObjectMeta{Labels: s.Meta.Labels, Annotations: s.Meta.Annotations}
	for _, rule := range r.covering(*s.Type) {
		for _, finalizer := range rule.Protected(&s.Meta) {
			rules[finalizer] = rule
		}
	}
	orphans := capi.IDs(s.Orphans)
	for _, finalizer := range s.Finalizers {
		one := Released{
			Object: s.Arg(), Namespace: s.Meta.Namespace, Finalizer: finalizer, Skipped: capi.Cleanup(finalizer),
			ProviderIDs: append(without(s.ProviderIDs, orphans), orphans...), DryRun: r.consent.DryRun,
		}
		if rule := rules[finalizer]; rule != nil {
			one.Rule, one.Returns = rule.Name, !s.Terminating() && len(rule.Missing(bare)) > 0
		}
		released = append(released, one)
	}
	return released
}

// covering returns the rules on a resource, or that of --rule.
func (r *run) covering(t capi.Type) (rules []*policy.Rule) {
	for _, rule := range r.Rules.Rules {
		if bound := rule.For(t.GroupResource()); bound != nil && (r.rule == "" || rule.Name == r.rule) {
			rules = append(rules, bound)
		}
	}
	return rules
}
