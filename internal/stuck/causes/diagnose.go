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
	// Proofs are those of earlier readings. The objects that they were found on may have gone since.
	Proofs []Proof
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
	trials trials
}

// New fails only if the snapshot's rules cannot be read.
func New(s *snapshot.Snapshot, options Options) (*Diagnosis, error) {
	rules, err := rulesOf(s)
	if err != nil {
		return nil, fmt.Errorf("the rules in the snapshot: %w", err)
	}
	d := &Diagnosis{Graph: graph.New(s), Options: options, Rules: rules, definitions: definitions, moving: map[capi.Reference]*Cause{}}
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

// Cause explains a blocker. Its remedies do not include giving up, which GiveUp adds.
func (d *Diagnosis) Cause(o *graph.Object) Cause {
	c := d.explain(o)
	waits, doubt := d.waitsFor(o), d.doubt(o, c)
	c.Verdict = judge(facts{
		hasWayOut: !c.mayGiveUp, waitsForOthers: waits != "", inDoubt: doubt != "",
		clusterGone: c.Reason == ClusterGone, credentialsProven: c.Proof.Key != "", controllerDown: c.controllerDown,
	})
	if c.mayGiveUp {
		c.Held = cmp.Or(waits, doubt)
		d.noteObstacle(o, c)
	}
	c.Due = d.BlockerSince(o)
	if c.Verdict == AfterPatience {
		c.Due = c.Due.Add(d.Patience.GiveUp)
	}
	if isRipe := c.Verdict != AfterPatience || !d.Now.Before(c.Due); c.Verdict != Never && isRipe && !c.Obstructed {
		c.Releasable = c.Finalizers(o)
	}
	c.sumUp()
	return *c
}

// Finalizers are those that a release for this cause would remove.
func (c *Cause) Finalizers(o *graph.Object) []string {
	if c.Reason == ClusterGone {
		return o.Removable()
	}
	return o.Pending()
}

// explain returns the first cause that applies.
func (d *Diagnosis) explain(o *graph.Object) (c *Cause) {
	for _, cause := range d.definitions {
		if c = cause.check(d, o); c != nil {
			c.Rank, c.mayGiveUp = cause.rank, cause.mayGiveUp
			break
		}
	}
	return c
}

// BlockerSince is when the object became a blocker, as near as the snapshot tells. If in doubt it errs on the late side.
func (d *Diagnosis) BlockerSince(o *graph.Object) time.Time {
	since, known := d.becameBlocker(o)
	if seen, remembered := d.FirstSeen[o.Meta.UID]; remembered {
		return snapshot.Latest(since, seen)
	} else if !known {
		return d.Now
	}
	return since
}

// becameBlocker goes by when the objects that it waited for went, which leaves a mark in Cluster API's conditions.
func (d *Diagnosis) becameBlocker(o *graph.Object) (since time.Time, known bool) {
	since = o.Since()
	if o.IsCore() {
		// Its controller would have said something if it had seen its children go, so that may have been a moment ago.
		isUnnoticed := len(o.Children()) == 0 && !slices.ContainsFunc(d.failuresOn(o, o), Report.isOwn) &&
			slices.ContainsFunc(o.Claimed(), func(finalizer string) bool { return !capi.NeedsTopology(finalizer) })
		return snapshot.Latest(since, o.Changed()), !isUnnoticed
	}
	if cluster, _ := d.ClusterOf(o); cluster != nil && (capi.IsProviderCluster(o.Kind) || capi.IsControlPlane(o.Kind)) {
		return snapshot.Latest(since, cluster.Changed()), true
	}
	return since, true
}

// Age says how long ago a time was.
func (d *Diagnosis) Age(since time.Time) string {
	return duration.HumanDuration(max(0, d.Now.Sub(since)))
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
