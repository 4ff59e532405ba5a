package policy

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// APIGroups returns Groups, or else Group.
func (s Spec) APIGroups() []string {
	if len(s.Groups) > 0 {
		return s.Groups
	}
	return []string{s.Group}
}

// AnyFinalizer reports whether the finalizers are Any.
func (s Spec) AnyFinalizer() bool { return slices.Contains(s.Finalizers, Any) }

// Wildcard reports whether the resource or the finalizers are Any.
func (s Spec) Wildcard() bool { return s.Resource == Any || s.AnyFinalizer() }

// For returns the rule as it applies to one resource, or nil if it does not cover that.
func (r *Rule) For(resource schema.GroupResource) *Rule {
	if r == nil || !slices.Contains(r.APIGroups(), resource.Group) || r.Resource != Any && r.Resource != resource.Resource {
		return nil
	}
	if r.Groups == nil && r.Resource != Any {
		return r
	}
	bound := *r
	bound.Group, bound.Groups, bound.Resource = resource.Group, nil, resource.Resource
	return &bound
}

// settleOverlaps leaves each finalizer to one rule. The chart's _cel.tpl does the same.
func settleOverlaps(rules []*Rule) {
	for _, r := range rules {
		for _, other := range rules {
			if r.AnyFinalizer() && (!other.AnyFinalizer() || other.rank() < r.rank()) {
				r.ahead = append(r.ahead, other)
			}
		}
	}
}

// rank orders the rules that protect Any finalizer: the narrower first, and then the one that enforces.
func (r *Rule) rank() string {
	return fmt.Sprintf("%t %t %03d %t %s", r.Resource == Any, r.selector.Empty(), len(r.APIGroups()), r.Mode == ModeAudit, r.Name)
}

// unclaimed returns a test of whether Any covers a finalizer of the object.
func (r *Rule) unclaimed(obj *metav1.ObjectMeta) func(name string) bool {
	claimed := sets.New(metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents)
	for _, other := range r.ahead {
		if other.For(r.GroupResource()) != nil && other.matches(obj) {
			claimed.Insert(other.Finalizers...)
		}
	}
	return func(name string) bool { return !claimed.HasAny(name, Any) }
}
