package release

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Step is the release of some finalizers of one object. It holds for the resourceVersion in that object, and no other.
type Step struct {
	*graph.Object
	Finalizers []string
	// Orphans are what nothing will delete afterwards. AtRisk adds the machines of the objects beneath it.
	Orphans, AtRisk []capi.Holding
	// Listings are the commands that show what its cluster has left.
	Listings []string
	// Cause is set for a blocker.
	Cause *causes.Cause
	// ClusterType is set for a blocker that names a Cluster, which must be as it was judged too.
	ClusterType *capi.Type
}

// NewStep works out what a release leaves behind. The parts are those of the object's Cluster, which know where that is.
func NewStep(o *graph.Object, finalizers []string, parts []*capi.Object) Step {
	return Step{
		Object: o, Finalizers: finalizers, Orphans: capi.Located(o.Orphans(), parts), AtRisk: graph.AtRisk(o), Listings: o.Listings(parts...),
	}
}

// Options are the flags.
type Options struct {
	causes.Options
	// Settle is how long a new blocker is given to finish by itself.
	Settle time.Duration
}

// Horizon is the longest that a run waits for a blocker.
func (o Options) Horizon() time.Duration { return max(o.Settle, time.Minute) }

// Memory is what earlier rounds saw. The zero value is that of the first.
type Memory struct {
	// Scope holds the objects with finalizers that have been beneath the root. Their owners may go before they do.
	Scope sets.Set[types.UID]
	// Failed holds the objects that could not be released.
	Failed sets.Set[types.UID]

	started   time.Time
	firstSeen map[types.UID]time.Time
	proofs    map[string]causes.Proof
	// provided are the machines that a provider's object was seen to hold. Releasing their Machine orphans nothing more.
	provided sets.Set[string]
}

// Round is what to do after one reading.
type Round struct {
	Diagnosis *causes.Diagnosis
	Tree      *graph.Tree
	// Due may be released now. Soon may be within the horizon, and the first of them at Next.
	Due, Soon []Step
	Next      time.Time
	// Fresh says that a blocker has only just become one, and that its controller is likely to finish it.
	Fresh bool
	// Done says that no deletion waits, or is about to.
	Done bool
}

// Next plans a round, and returns what the next one needs to know.
func Next(s *snapshot.Snapshot, options Options, before Memory) (Round, Memory, error) {
	memory := before.clone()
	options.FirstSeen = memory.firstSeen
	for _, key := range slices.Sorted(maps.Keys(memory.proofs)) {
		options.Proofs = append(options.Proofs, memory.proofs[key])
	}
	d, err := causes.New(s, options.Options)
	if err != nil {
		return Round{}, before, err
	}
	round := Round{Diagnosis: d, Tree: d.Tree(memory.Scope)}
	memory.observe(d, round.Tree)
	for _, o := range round.Tree.Blockers() {
		cause := d.Cause(o)
		if cause.Proof.Key != "" {
			memory.proofs[cause.Proof.Key] = cause.Proof
		}
		if cause.Verdict != causes.Never && !cause.Obstructed && !memory.Failed.Has(o.Meta.UID) {
			round.add(memory.step(d, o, cause), options)
			round.Fresh = round.Fresh || d.BlockerSince(o).After(memory.started)
		}
	}
	round.Done = len(round.Tree.Paths) == 0 && (!round.Tree.Gone || !slices.ContainsFunc(round.Tree.Beneath, mayYetBlock))
	return round, memory, nil
}

// mayYetBlock reports whether the garbage collector may still make a blocker of what a gone root has left.
func mayYetBlock(o *graph.Object) bool {
	return len(o.Meta.Finalizers) > 0 && (o.IsOwn() || len(o.Meta.OwnerReferences) > 0)
}

func (r *Round) add(s Step, options Options) {
	now := r.Diagnosis.Now
	due := snapshot.Latest(s.Cause.Due, r.Diagnosis.BlockerSince(s.Object).Add(options.Settle))
	switch {
	case s.Cause.Verdict == causes.AtOnce || !due.After(now):
		r.Due = append(r.Due, s)
	case due.Sub(now) <= options.Horizon():
		r.Soon = append(r.Soon, s)
		if r.Next.IsZero() || due.Before(r.Next) {
			r.Next = due
		}
	}
}

func (m Memory) clone() Memory {
	clone := Memory{
		Scope: m.Scope.Clone(), Failed: m.Failed.Clone(), started: m.started, provided: m.provided.Clone(),
		firstSeen: map[types.UID]time.Time{}, proofs: map[string]causes.Proof{},
	}
	maps.Copy(clone.firstSeen, m.firstSeen)
	maps.Copy(clone.proofs, m.proofs)
	return clone
}

func (m *Memory) observe(d *causes.Diagnosis, t *graph.Tree) {
	for _, o := range append([]*graph.Object{t.Root}, t.Beneath...) {
		if len(o.Meta.Finalizers) > 0 {
			m.Scope.Insert(o.Meta.UID)
		}
		if !o.IsCore() && len(o.Finalizers()) > 0 {
			m.provided.Insert(o.ProviderIDs...)
		}
		_, seen := m.firstSeen[o.Meta.UID]
		switch {
		case !o.IsBlocker():
			delete(m.firstSeen, o.Meta.UID)
		case m.started.IsZero():
			m.firstSeen[o.Meta.UID] = d.BlockerSince(o)
		case !seen:
			m.firstSeen[o.Meta.UID] = d.Now
		}
	}
	if m.started.IsZero() {
		m.started = d.Now
	}
}

func (m *Memory) step(d *causes.Diagnosis, o *graph.Object, cause causes.Cause) Step {
	s := NewStep(o, cause.Finalizers(o), d.Relatives(o))
	s.Cause = &cause
	if t, served := d.OwnType(capi.ClusterKind); served && o.Cluster != "" {
		s.ClusterType = &t
	}
	if o.IsCore() {
		s.Orphans = slices.DeleteFunc(s.Orphans, func(h capi.Holding) bool { return m.provided.Has(h.ID) })
	}
	return s
}
