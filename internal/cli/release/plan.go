package release

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Planner decides what a run with --blockers does after each reading. It touches no client and no clock.
type Planner struct {
	Options
	// Scope holds the objects with finalizers that have been beneath the root. Their owners may go before they do.
	Scope sets.Set[types.UID]

	// Left has the blockers that the run has dropped.
	Left map[types.UID]causes.Left

	started time.Time
	shown   shown
	watches map[types.UID]*watch
	// settled are the troubles that a whole watch has seen last.
	settled sets.Set[evidence.Trouble]
	// provided are the machines that a provider's object was seen to hold. Releasing their Machine orphans nothing more.
	provided sets.Set[string]
}

// NewPlanner returns one that has seen nothing.
func NewPlanner(options Options) *Planner {
	options.FirstSeen = map[types.UID]time.Time{}
	return &Planner{
		Options: options, Scope: sets.New[types.UID](), shown: shown{map[types.UID][]string{}, sets.New[string]()},
		Left: map[types.UID]causes.Left{}, watches: map[types.UID]*watch{}, settled: sets.New[evidence.Trouble](), provided: sets.New[string](),
	}
}

// Round is what to do after one reading.
type Round struct {
	Diagnosis *causes.Diagnosis
	Tree      *graph.Tree
	// Unshown have a ground, and need the user's consent. Unasked need a retry, and Due may be released now.
	Unshown, Unasked, Due []Step
	// Dropped are left from now on.
	Dropped []*graph.Object
	// Next is when a watch needs another reading. It is zero if none does.
	Next time.Time
	// Fresh says that a blocker has only just become one, and that its controller may yet finish it, or say why it cannot.
	Fresh bool
	// Done says that no deletion waits, or is about to.
	Done bool
}

// Next plans a round.
func (p *Planner) Next(s *snapshot.Snapshot) (Round, error) {
	d, err := causes.New(s, p.Options.Options)
	if err != nil {
		return Round{}, err
	}
	d.Left = p.Left
	round := Round{Diagnosis: d, Tree: d.Tree(p.Scope)}
	p.observe(d, round.Tree)
	for _, o := range round.Tree.Blockers() {
		if _, isLeft := p.Left[o.Meta.UID]; isLeft {
			continue
		}
		cause := d.Cause(o)
		if cause.Verdict == causes.Never || cause.Obstructed {
			delete(p.watches, o.Meta.UID)
			continue
		}
		round.Fresh = round.Fresh || d.BlockerSince(o).After(p.started)
		p.plan(&round, sight{d, o, cause})
	}
	round.Done = len(round.Tree.Paths) == 0 && (!round.Tree.Gone || !slices.ContainsFunc(round.Tree.Beneath, mayYetBlock))
	return round, nil
}

// mayYetBlock reports whether the garbage collector may still make a blocker of what a gone root has left.
func mayYetBlock(o *graph.Object) bool {
	return len(o.Meta.Finalizers) > 0 && (o.BelongsToClusterAPI() || len(o.Meta.OwnerReferences) > 0)
}

func (p *Planner) plan(round *Round, s sight) {
	uid := s.blocker.Meta.UID
	w := p.watches[uid]
	if w == nil || w.retry == nil {
		begun, hasGround := newWatch(s, p.Options, p.settled.Has)
		if !hasGround {
			return
		}
		w, p.watches[uid] = &begun, &begun
	}
	decided := w.decide(s, p.Options)
	step := p.step(s, w)
	switch {
	case decided.action == leave:
		p.Leave(s.blocker, decided.why)
		round.Dropped = append(round.Dropped, s.blocker)
	case !p.shown.covers(step):
		round.Unshown = append(round.Unshown, step)
	case decided.action == askAgain:
		round.Unasked = append(round.Unasked, step)
	case decided.action == giveUp:
		p.settle(s, w)
		round.Due = append(round.Due, step)
	case round.Next.IsZero() || decided.until.Before(round.Next):
		round.Next = decided.until
	}
}

// settle lets what a watch has seen hold for the blockers that follow. Those may also lose their owners through this release.
func (p *Planner) settle(s sight, w *watch) {
	p.settled.Insert(s.TroubleOf(s.blocker, evidence.OwnerIsGone))
	if w.ground != evidence.NoGround {
		p.settled.Insert(w.trouble)
	}
	if w.isTimed && w.hasFailed {
		p.settled.Insert(s.TroubleOf(s.blocker, evidence.NoGround))
	}
}

// WithFollowing adds to some blockers what their release is likely to make a blocker with the same trouble.
func (r Round) WithFollowing(steps []Step) []Step {
	var blockers []*graph.Object
	for _, s := range steps {
		blockers = append(blockers, s.Object)
	}
	all := slices.Clone(steps)
	for _, o := range r.Tree.Following(blockers) {
		all = append(all, Step{Object: o, Finalizers: o.Pending(), AtRisk: o.Identified()})
	}
	return all
}

// Agreed records a plan that the user has accepted. They may have taken long, so a last retry that has been made is made again.
func (p *Planner) Agreed(steps []Step) {
	for _, s := range steps {
		p.shown.add(s)
	}
	for _, w := range p.watches {
		if w.retry != nil {
			w.retry.isLast = false
		}
	}
}

// Asked records a retry that followed a reading. An error says that it could not be made.
func (p *Planner) Asked(s Step, at time.Time, before *causes.Diagnosis, err error) {
	p.watches[s.Meta.UID].asked(at, s.Cause.Due, before, err)
}

// Ends is when the last watch is over.
func (p *Planner) Ends() (last time.Time) {
	for _, w := range p.watches {
		last = snapshot.Latest(last, w.ends)
	}
	return last
}

// Released ends a blocker's watch. If other finalizers keep it, they get a watch of their own.
func (p *Planner) Released(s Step) { delete(p.watches, s.Meta.UID) }

// Leave gives a blocker up for the rest of the run.
func (p *Planner) Leave(o *graph.Object, why causes.Left) {
	p.Left[o.Meta.UID] = why
	delete(p.watches, o.Meta.UID)
}

func (p *Planner) observe(d *causes.Diagnosis, t *graph.Tree) {
	for _, o := range append([]*graph.Object{t.Root}, t.Beneath...) {
		if len(o.Meta.Finalizers) > 0 {
			p.Scope.Insert(o.Meta.UID)
		}
		if !o.IsCore() && len(o.Finalizers()) > 0 {
			p.provided.Insert(o.ProviderIDs...)
		}
		_, seen := p.FirstSeen[o.Meta.UID]
		switch {
		case !o.IsBlocker():
			delete(p.FirstSeen, o.Meta.UID)
			delete(p.watches, o.Meta.UID)
		case p.started.IsZero():
			p.FirstSeen[o.Meta.UID] = d.BlockerSince(o)
		case !seen:
			p.FirstSeen[o.Meta.UID] = d.Now
		}
	}
	if p.started.IsZero() {
		p.started = d.Now
	}
}

func (p *Planner) step(seen sight, w *watch) Step {
	o := seen.blocker
	s := stepIn(seen.Graph, o, w.finalizers(o))
	s.Cause, s.KeepsFailing, s.IsTimed = &seen.cause, w.hasFailed, w.isTimed
	if t, served := seen.OwnType(capi.ClusterKind); served && o.Cluster != "" {
		s.ClusterType = &t
	}
	if o.IsCore() {
		s.Orphans = slices.DeleteFunc(s.Orphans, func(h capi.Holding) bool { return p.provided.Has(h.ID) })
	}
	return s
}
