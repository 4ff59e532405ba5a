// Package causes names the cause of each blocker, its remedies, and whether it may be released. It touches no client
// and no clock.
package causes

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Options are all that a diagnosis takes beside its snapshot.
type Options struct {
	Patience Patience
	// Shell writes the commands.
	Shell shell.Shell
	// FirstSeen has the time at which an earlier reading saw an object become a blocker.
	FirstSeen map[types.UID]time.Time
	// Left has the blockers that a run has dropped.
	Left map[types.UID]Left
}

// Diagnosis answers questions about one snapshot.
type Diagnosis struct {
	*graph.Graph
	Options
	Rules *config.Config

	// definitions are here, as a check that explains another object may not refer to the list that it is in.
	definitions []definition
	hidden      []graph.Unread
	// unreadOthers are the kinds of other operators that could not be read.
	unreadOthers []snapshot.Kind
	evidence     evidence
	// moving has the Clusters of which clusterctl move has marked an object, and the remedies once they were written.
	moving map[capi.Reference]*Cause
	pauses map[*graph.Object]*Cause
	trials trials
}

// New fails only if the snapshot's rules cannot be read.
func New(s *snapshot.Snapshot, options Options) (*Diagnosis, error) {
	rules, err := rulesOf(s)
	if err != nil {
		return nil, fmt.Errorf("the rules in the snapshot: %w", err)
	}
	d := &Diagnosis{
		Graph: graph.New(s), Options: options, Rules: rules, definitions: definitions,
		moving: map[capi.Reference]*Cause{}, pauses: map[*graph.Object]*Cause{},
	}
	d.hidden = d.Hidden()
	d.unreadOthers = slices.Concat(d.UnreadKinds(capi.Asked), d.UnreadKinds(capi.Other))
	d.gatherEvidence()
	d.gatherTrials()
	for _, o := range d.Objects {
		if o.Cluster != "" && o.Has(capi.MoveAnnotation) {
			d.moving[o.ClusterReference()] = nil
		}
	}
	return d, nil
}

var defaultRules = sync.OnceValues(func() (*config.Config, error) { return config.Load("") })

// rulesOf returns the default rules if the snapshot has none.
func rulesOf(s *snapshot.Snapshot) (*config.Config, error) {
	written := s.Guard.OrEmpty().Config
	if written.File == "" {
		return defaultRules()
	}
	return config.Lenient.ParseText(written)
}

// Cause explains a blocker. Its remedies do not include giving up, which WithGiveUp adds.
func (d *Diagnosis) Cause(o *graph.Object) Cause {
	c := d.explain(o)
	waits, doubt := d.waitsFor(o), d.doubt(o, c)
	left, isLeft := d.Left[o.Meta.UID]
	if len(o.Owned()) == 0 || isLeft { // A ground frees only the finalizers of the controller that it is about.
		c.Ground = NoGround
	}
	if d.Patience.GivesUp {
		c.Due = d.BlockerSince(o).Add(d.Patience.Slow)
	}
	c.Verdict = judge(facts{
		hasWayOut: !c.mayGiveUp, waitsForOthers: waits != "", inDoubt: doubt != "", ground: c.Ground,
		timeIsUp: d.Patience.GivesUp && !d.Now.Before(c.Due),
	})
	switch {
	case !c.mayGiveUp:
	case c.Verdict == Never:
		c.Held = cmp.Or(waits, doubt)
	case c.Obstructed:
		c.Held = "a webhook or a policy would refuse the release"
	case left.MayFinish:
		c.Held = left.Reason
	case isLeft:
		c.detail("This run has left it, as " + left.Reason)
	case c.Verdict == Proven:
		c.Releasable = o.Owned()
	case c.Verdict == TimeIsUp:
		c.Releasable = o.Pending()
	}
	c.sumUp()
	return *c
}

// explain returns the first cause that applies.
func (d *Diagnosis) explain(o *graph.Object) (c *Cause) {
	for _, cause := range d.definitions {
		if c = cause.check(d, o); c != nil {
			c.Rank, c.mayGiveUp = cause.rank, cause.mayGiveUp
			if c.mayGiveUp {
				d.noteObstacle(o, c)
			}
			if !cause.weighsItself {
				weigh(o, c)
			}
			break
		}
	}
	return c
}

// Age says how long ago a time was.
func (d *Diagnosis) Age(since time.Time) string {
	return duration.HumanDuration(max(0, d.Now.Sub(since)))
}

// AgeOf says how long an object has been terminating, or else has existed.
func (d *Diagnosis) AgeOf(o *graph.Object) string {
	if !d.KnowsTime() && d.Now.Sub(o.Since()) <= d.Patience.Stuck {
		return "an unknown time"
	}
	return d.Age(o.Since())
}

func (d *Diagnosis) kubectl(verb string, o *graph.Object, more ...string) string {
	return d.Shell.Kubectl(slices.Concat([]string{verb}, o.Args(), more)...)
}

// releaseByName returns the command that releases finalizers whatever the cause.
func (d *Diagnosis) releaseByName(o *graph.Object, finalizers ...string) string {
	args := append([]string{"release"}, o.Args()...)
	for _, finalizer := range finalizers {
		args = append(args, "--finalizer="+finalizer)
	}
	return d.Shell.Own(append(args, "--reason=REASON")...)
}
