package scan

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func carries(rule *policy.Rule, o *graph.Object) bool {
	return slices.ContainsFunc(o.Meta.Finalizers, func(f string) bool { return slices.Contains(rule.Finalizers, f) })
}

// covered reports whether the object is in a rule's scope, or has its finalizer.
func covered(rules []*policy.Rule, o *graph.Object) bool {
	return slices.ContainsFunc(rules, func(rule *policy.Rule) bool {
		return rule.GroupResource() == o.GroupResource() && (carries(rule, o) || rule.Scope().Matches(labels.Set(o.Meta.Labels)))
	})
}

// withRuleCauses puts first the words that programs have been promised for an object that a rule names.
func withRuleCauses(g *graph.Graph, o *graph.Object, cause graph.Cause) (causes []graph.Cause) {
	if !covered(g.Rules.Named, o) {
		return []graph.Cause{cause}
	}
	others := slices.Clone(o.Meta.Finalizers)
	for _, rule := range g.Rules.Named {
		if rule.GroupResource() != o.GroupResource() {
			continue
		}
		if carries(rule, o) && !rule.Scope().Matches(labels.Set(o.Meta.Labels)) {
			causes = append(causes, graph.Cause{Reason: graph.LabelMissing, Message: "Its labels do not match " + rule.Scope().String() + ", so its controller ignores it"})
		}
		others = slices.DeleteFunc(others, func(f string) bool { return slices.Contains(rule.Finalizers, f) })
	}
	for _, standing := range []*graph.Cause{g.ClusterGone(o), g.ClusterPaused(o), g.Paused(o), g.NoOwner(o)} {
		if standing != nil && o.Group == clusterapi.Group {
			causes = append(causes, graph.Cause{Reason: standing.Reason, Message: standing.Message})
		}
	}
	if len(others) > 0 {
		causes = append(causes, graph.Cause{Reason: graph.OtherFinalizer, Message: "It has finalizers that no rule names: " + text.List(others, 10)})
	}
	if causes == nil {
		causes = []graph.Cause{{Reason: "unknown", Message: "Its controller has not removed its finalizer"}}
	}
	if i := slices.IndexFunc(causes, func(c graph.Cause) bool { return c.Reason == cause.Reason }); i >= 0 {
		causes[i] = cause
		return causes
	}
	return append(causes, cause)
}
