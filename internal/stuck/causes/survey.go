package causes

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// The reasons that only a survey gives.
const (
	FinalizerMissing Reason = "finalizer-missing"
	Unreferenced     Reason = "unreferenced"
	Waiting          Reason = "waiting"
	Unknown          Reason = "unknown"
)

// Lacks returns the finalizers that the rules would add to a live object.
func Lacks(rules []*policy.Rule, resource schema.GroupResource, o *capi.Record) (finalizers []string) {
	for _, rule := range rules {
		if rule.GroupResource() == resource && !o.Terminating() {
			finalizers = append(finalizers, rule.Missing(&o.Meta)...)
		}
	}
	return finalizers
}

// missing is Lacks, less the finalizers that the installed Cluster API would only remove again.
func (d *Diagnosis) missing(o *graph.Object) []string {
	lacked := Lacks(d.Rules.Named, o.GroupResource(), o.Record)
	return slices.DeleteFunc(lacked, func(finalizer string) bool {
		return capi.NeedsTopology(finalizer) && d.TopologyFinalizersRetired(o)
	})
}

// Lacking returns the cause of a live object that lacks a finalizer, or nil.
func (d *Diagnosis) Lacking(o *graph.Object) *Cause {
	lacked, scope := d.missing(o), d.ScopeOf(o)
	if len(lacked) == 0 || scope == config.OutOfScope {
		return nil
	}
	c := &Cause{Reason: FinalizerMissing, Message: "lacks " + strings.Join(lacked, ", ")}
	if scope == config.ScopeUnknown {
		c.Message += ", but " + scopeUnknown
	}
	return c
}

// Stuck returns the objects that have been terminating too long, and their blockers, however young.
func (d *Diagnosis) Stuck() []*graph.Object {
	old := graph.Where(d.Objects, func(o *graph.Object) bool {
		mayBeOld := d.Now.Sub(o.Since()) > d.Patience.Stuck || !d.KnowsTime()
		return o.Terminating() && mayBeOld && (o.BelongsToClusterAPI() || o.IsContainer() || d.covered(o))
	})
	listed := sets.New(old...)
	_, paths := graph.Walk(old...)
	for _, path := range paths {
		listed.Insert(path.Blocker())
	}
	return graph.Where(d.Objects, listed.Has)
}

func carries(rule *policy.Rule, o *graph.Object) bool {
	return slices.ContainsFunc(o.Meta.Finalizers, func(f string) bool { return slices.Contains(rule.Finalizers, f) })
}

// covered reports whether the object is in a rule's scope, or has its finalizer.
func (d *Diagnosis) covered(o *graph.Object) bool {
	return slices.ContainsFunc(d.Rules.Named, func(rule *policy.Rule) bool {
		return rule.GroupResource() == o.GroupResource() && (carries(rule, o) || rule.Scope().Matches(labels.Set(o.Meta.Labels)))
	})
}

// Causes returns the cause of a stuck object, alone and among all else that is wrong with it. A blocker's own cause leads that list.
// An object that waits for others has no cause of its own, so there the list starts with what a rule can tell.
func (d *Diagnosis) Causes(o *graph.Object) (cause Cause, all []Cause) {
	if d.covered(o) {
		all = d.ruleCauses(o)
	}
	if !o.IsBlocker() {
		cause = Cause{Reason: Waiting, Message: "It waits for other objects to go"}
		return cause, append(all, cause)
	}
	cause = d.Explain(o)
	others := slices.DeleteFunc(all, func(c Cause) bool { return c.Reason == cause.Reason })
	return cause, append([]Cause{cause}, others...)
}

func (d *Diagnosis) ruleCauses(o *graph.Object) (causes []Cause) {
	others := slices.Clone(o.Meta.Finalizers)
	for _, rule := range d.Rules.Named {
		if rule.GroupResource() != o.GroupResource() {
			continue
		}
		isRetired := slices.ContainsFunc(rule.Finalizers, capi.NeedsTopology) && d.TopologyFinalizersRetired(o)
		if carries(rule, o) && !rule.Scope().Matches(labels.Set(o.Meta.Labels)) && !isRetired {
			message := "Its labels do not match " + rule.Scope().String() + ", so its controller ignores it"
			causes = append(causes, Cause{Reason: LabelMissing, Message: message})
		}
		others = slices.DeleteFunc(others, func(f string) bool { return slices.Contains(rule.Finalizers, f) })
	}
	for c := range d.applying(d.Blocker(o)) {
		if o.IsCore() && slices.Contains([]Reason{ClusterGone, ClusterPaused, Paused, NoOwner}, c.Reason) {
			causes = append(causes, Cause{Reason: c.Reason, Message: c.Message})
		}
	}
	if len(others) > 0 {
		causes = append(causes, Cause{Reason: OtherFinalizer, Message: "It has finalizers that no rule names: " + text.List(others, 10)})
	}
	if causes == nil {
		return []Cause{{Reason: Unknown, Message: "Its controller has not removed its finalizer"}}
	}
	return causes
}
