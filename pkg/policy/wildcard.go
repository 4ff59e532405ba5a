package policy

import (
	"cmp"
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
	if r == nil || !r.covers(resource) {
		return nil
	}
	if r.Groups == nil && r.Resource != Any {
		return r
	}
	bound := *r
	bound.Group, bound.Groups, bound.Resource = resource.Group, nil, resource.Resource
	return &bound
}

func (s Spec) covers(resource schema.GroupResource) bool {
	return slices.Contains(s.APIGroups(), resource.Group) && (s.Resource == Any || s.Resource == resource.Resource)
}

// settleOverlaps leaves each finalizer to one rule. The chart's _cel.tpl does the same.
func settleOverlaps(rules []*Rule) {
	for _, r := range rules {
		for _, other := range rules {
			if r.AnyFinalizer() && (!other.AnyFinalizer() || compareRank(other, r) < 0) {
				r.ahead = append(r.ahead, other)
			}
		}
	}
}

// compareRank orders the rules that protect Any finalizer: the narrower first, and then the one that enforces.
func compareRank(a, b *Rule) int {
	namedResource := trueFirst(a.Resource != Any, b.Resource != Any)
	hasSelector := trueFirst(!a.selector.Empty(), !b.selector.Empty())
	fewerGroups := cmp.Compare(len(a.APIGroups()), len(b.APIGroups()))
	enforces := trueFirst(a.Mode != ModeAudit, b.Mode != ModeAudit)
	return cmp.Or(namedResource, hasSelector, fewerGroups, enforces, cmp.Compare(a.Name, b.Name))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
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
