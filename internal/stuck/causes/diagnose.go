// Package causes names the cause of each blocker, its remedies, and whether it may be released. Each cause is a function of one
// evidence.Blocker, and list.go has them all. It touches no client and no clock.
package causes

import (
	"iter"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Diagnosis answers questions about one snapshot.
type Diagnosis struct {
	*evidence.Case
	// Left has the blockers that a run has dropped.
	Left map[types.UID]Left
	// shared has the causes that are the same for a whole Cluster, which may have thousands of blockers.
	shared map[sharedCause]*Cause
}

type sharedCause struct {
	reason  Reason
	cluster capi.Reference
}

// New fails only if the snapshot's rules cannot be read.
func New(s *snapshot.Snapshot, options evidence.Options) (*Diagnosis, error) {
	c, err := evidence.New(s, options)
	return &Diagnosis{Case: c, shared: map[sharedCause]*Cause{}}, err
}

// Cause explains a blocker. Its remedies do not include giving up, which WithGiveUp adds.
func (d *Diagnosis) Cause(o *graph.Object) Cause {
	b := d.Blocker(o)
	c := d.explain(b)
	d.judge(b, c)
	c.sumUp()
	return *c
}

// applying yields each cause that a blocker has, in the order of List.
func (d *Diagnosis) applying(b evidence.Blocker) iter.Seq[*Cause] {
	return func(yield func(*Cause) bool) {
		for _, def := range List {
			if c := d.check(def, b); c != nil && !yield(c) {
				return
			}
		}
	}
}

func (d *Diagnosis) check(def Definition, b evidence.Blocker) *Cause {
	if def.is(ofController) && len(b.Claimed) == 0 {
		return nil
	}
	key := sharedCause{def.Reason, b.ClusterReference()}
	c, isKnown := d.shared[key]
	if !isKnown {
		c = def.check(b)
	}
	if def.is(ofCluster) && b.Cluster != "" {
		d.shared[key] = c
	}
	if c == nil {
		return nil
	}
	own := *c
	own.Reason, own.definition = def.Reason, def
	return &own
}

// explain returns the first cause that applies, with what holds for any cause added.
func (d *Diagnosis) explain(b evidence.Blocker) *Cause {
	var c *Cause
	for c = range d.applying(b) {
		break
	}
	if c.followsFrom != nil {
		behind := d.explain(d.Blocker(c.followsFrom))
		c.detail(c.followsFrom.String() + " should delete them. " + behind.Message).detail(behind.Details...)
		c.Remedies = behind.Remedies
	}
	if !c.definition.is(hasWayOut) {
		noteObstacle(b, c)
		d.hold(b, c)
	}
	if !c.definition.is(setsOwnRisk) {
		raiseRisks(b, c)
	}
	return c
}

// Move returns the cause MoveUnfinished for a Cluster of which nothing is terminating, or nil.
func (d *Diagnosis) Move(cluster *graph.Object) *Cause { return moveUnfinished(d.Foresee(cluster)) }
