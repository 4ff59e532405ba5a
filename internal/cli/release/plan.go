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

// Step is the release of some finalizers of one object. It holds for the object as it was judged.
type Step struct {
	*graph.Object
	Finalizers []string
	// Orphans are what nothing will delete afterwards. AtRisk adds the machines of the objects beneath it.
	Orphans, AtRisk []capi.Holding
	// Listings are the commands that show what its cluster has left.
	Listings []string
	// Cause is set for a blocker.
	Cause *causes.Cause
	// KeepsFailing says that the blocker's controller has answered the retry with a failure.
	// IsMidTry says that it has begun another try since.
	KeepsFailing, IsMidTry bool
	// ClusterType is set for a blocker that names a Cluster, which must be as it was judged too.
	ClusterType *capi.Type
}

// NewStep works out what a release leaves behind. The parts are the objects of the same Cluster, which know its region or server.
func NewStep(o *graph.Object, finalizers []string, parts []*capi.Object) Step {
	return Step{
		Object: o, Finalizers: finalizers, Orphans: capi.Located(o.Orphans(), parts), AtRisk: graph.AtRisk(o), Listings: o.Listings(parts...),
	}
}

// Options are the flags.
type Options struct {
	causes.Options
	// Settle is how long a blocker is watched after its retry.
	Settle time.Duration
}

// Horizon is the longest that a run waits for a blocker.
func (o Options) Horizon() time.Duration { return max(o.Settle, time.Minute) }

// Memory is what earlier rounds saw. The first round has the zero value.
type Memory struct {
	// Scope holds the objects with finalizers that have been beneath the root. Their owners may go before they do.
	Scope sets.Set[types.UID]
	// Failed holds the objects that could not be released.
	Failed sets.Set[types.UID]

	started   time.Time
	firstSeen map[types.UID]time.Time
	refused   map[causes.Login]time.Time
	retries   map[types.UID]causes.Retry
	// asks counts the retries of each blocker.
	asks map[types.UID]int
	// provided are the machines that a provider's object was seen to hold. Releasing their Machine orphans nothing more.
	provided sets.Set[string]
}

// Round is what to do after one reading.
type Round struct {
	Diagnosis *causes.Diagnosis
	Tree      *graph.Tree
	// Unasked need a retry. Due may be released now. Soon are being watched, and the first of them until Next.
	Unasked, Due, Soon []Step
	Next               time.Time
	// Fresh says that a blocker has only just become one, and that its controller is likely to finish it.
	Fresh bool
	// Done says that no deletion waits, or is about to.
	Done bool
}

// Next plans a round, and returns what the next one needs to know.
func Next(s *snapshot.Snapshot, options Options, before Memory) (Round, Memory, error) {
	memory := before.clone()
	options.FirstSeen, options.Refused, options.Retries = memory.firstSeen, memory.refused, memory.retries
	d, err := causes.New(s, options.Options)
	if err != nil {
		return Round{}, before, err
	}
	round := Round{Diagnosis: d, Tree: d.Tree(memory.Scope)}
	memory.observe(d, round.Tree)
	for _, o := range round.Tree.Blockers() {
		cause := d.Cause(o)
		if cause.Reason == causes.CredentialsRefused {
			login, since := d.RefusedSince(o)
			memory.refused[login] = since
		}
		if cause.Verdict != causes.Never && !cause.Obstructed && !memory.Failed.Has(o.Meta.UID) {
			round.add(memory.step(d, o, cause), memory, options)
			round.Fresh = round.Fresh || d.BlockerSince(o).After(memory.started)
		}
	}
	round.Done = len(round.Tree.Paths) == 0 && (!round.Tree.Gone || !slices.ContainsFunc(round.Tree.Beneath, mayYetBlock))
	return round, memory, nil
}

// mayYetBlock reports whether the garbage collector may still make a blocker of what a gone root has left.
func mayYetBlock(o *graph.Object) bool {
	return len(o.Meta.Finalizers) > 0 && (o.BelongsToClusterAPI() || len(o.Meta.OwnerReferences) > 0)
}

const (
	// shortestWatch is the time that a controller gets to answer, whatever --settle says.
	shortestWatch = 3 * time.Second
	// maxAsks bounds the retries of a blocker whose credentials keep changing.
	maxAsks = 3
)

func (r *Round) add(s Step, memory Memory, options Options) {
	now := r.Diagnosis.Now
	retry, asked := memory.retries[s.Meta.UID]
	if !asked || r.Diagnosis.LoginChanged(s.Object) {
		if !asked || memory.asks[s.Meta.UID] < maxAsks {
			r.Unasked = append(r.Unasked, s)
		}
		return
	}
	until := options.watchEnds(s, retry, now)
	switch {
	case now.Before(until):
		r.Soon = append(r.Soon, s)
		if r.Next.IsZero() || until.Before(r.Next) {
			r.Next = until
		}
	case s.Finalizers != nil:
		r.Due = append(r.Due, s)
	}
}

// watchEnds is when a blocker is released, or else left.
func (o Options) watchEnds(s Step, retry causes.Retry, now time.Time) time.Time {
	watch := max(o.Settle, shortestWatch)
	switch {
	case s.Finalizers != nil:
		return retry.At.Add(o.Settle)
	case s.Cause.Due.After(now) && s.Cause.Due.Sub(retry.At) <= o.Horizon():
		return s.Cause.Due
	case s.IsMidTry: // That try may fail too.
		return retry.At.Add(2 * watch)
	}
	return retry.At.Add(watch)
}

// Asked records a retry of a blocker.
func (m Memory) Asked(o *graph.Object, retry causes.Retry) {
	m.retries[o.Meta.UID] = retry
	m.asks[o.Meta.UID]++
}

// Forget has the blocker's controller asked again before any release.
func (m Memory) Forget(o *graph.Object) { delete(m.retries, o.Meta.UID) }

// Hoped returns the steps that a run would take if each controller answered its retry as it has before.
func (r Round) Hoped() []Step {
	return slices.DeleteFunc(slices.Clone(r.Unasked), func(s Step) bool { return s.Finalizers == nil })
}

func (m Memory) clone() Memory {
	m.Scope, m.Failed, m.provided = m.Scope.Clone(), m.Failed.Clone(), m.provided.Clone()
	m.firstSeen, m.refused, m.retries, m.asks = copyOf(m.firstSeen), copyOf(m.refused), copyOf(m.retries), copyOf(m.asks)
	return m
}

// copyOf is never nil.
func copyOf[K comparable, V any](original map[K]V) map[K]V { return maps.Collect(maps.All(original)) }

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
			m.Forget(o)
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
	s := NewStep(o, cause.Releasable, d.Relatives(o))
	s.Cause = &cause
	s.KeepsFailing, s.IsMidTry = d.HasFailedAgain(o)
	if t, served := d.OwnType(capi.ClusterKind); served && o.Cluster != "" {
		s.ClusterType = &t
	}
	if o.IsCore() {
		s.Orphans = slices.DeleteFunc(s.Orphans, func(h capi.Holding) bool { return m.provided.Has(h.ID) })
	}
	return s
}
