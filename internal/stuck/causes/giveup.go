package causes

import (
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Explain is Cause, with giving up as the last remedy where that is open.
func (d *Diagnosis) Explain(o *graph.Object) Cause {
	return d.WithGiveUp(d.Cause(o), wholeDeletion(o), o, o)
}

// wholeDeletion returns the outermost object that is being deleted along with a blocker.
func wholeDeletion(o *graph.Object) *graph.Object {
	for _, owner := range graph.Ancestors(o) {
		if !owner.Terminating() {
			break
		}
		o = owner
	}
	return o
}

// WithGiveUp adds that remedy to the cause of a blocker, and names what it costs for all of the lost objects. The root is what
// the user asked about.
func (d *Diagnosis) WithGiveUp(c Cause, root, o *graph.Object, lost ...*graph.Object) Cause {
	if !c.OffersGivingUp() {
		return c
	}
	lead, command := "Give up on the deletion, if ten minutes of watching bear this out", d.GiveUpCommand(root)
	switch c.Verdict {
	case TimeIsUp:
		lead = "Give up on the deletion, unless ten minutes of watching show it at work"
		command = d.GiveUpCommand(root, "--stuck-after="+d.Patience.Slow.String())
	case Unproven:
		if isLive := root.Meta.UID != "" && !root.Terminating(); isLive && len(graph.Where(lost, (*graph.Object).IsBlocker)) < 2 {
			root = wholeDeletion(o) // Other deletions beneath a live root have no part in this.
		}
		lead = "Nothing proves that it cannot finish. If you know better, give up on the deletion"
		command = d.GiveUpCommand(root, "--stuck-after="+d.timeToOffer(lost))
	default:
	}
	risk, cost := costOfGivingUp(o, lost)
	c.Remedies = slices.Clone(c.Remedies)
	c.remedy(risk, lead+". That "+cost, command)
	return c
}

// GiveUpCommand returns the release of all that an object's deletion waits for.
func (d *Diagnosis) GiveUpCommand(root *graph.Object, flags ...string) string {
	return d.Shell.Own(slices.Concat([]string{"release"}, root.Args(), []string{"--blockers", "--reason=REASON"}, flags)...)
}

// timeToOffer spares younger blockers where it can. Ten minutes are always up by the end of a watch.
func (d *Diagnosis) timeToOffer(lost []*graph.Object) string {
	isYoung := func(o *graph.Object) bool { return o.IsBlocker() && d.Now.Sub(d.BlockerSince(o)) < 2*time.Hour }
	if slices.ContainsFunc(lost, isYoung) {
		return "10m"
	}
	return "2h"
}

func costOfGivingUp(o *graph.Object, lost []*graph.Object) (Risk, string) {
	collected := o.Taken()
	atRisk := graph.AtRisk(lost...)
	switch {
	case slices.ContainsFunc(collected, func(o *graph.Object) bool { return o.IsCore() }):
		return Destroys, "has the garbage collector delete what it owns, and so destroys or orphans " + takes(collected)
	case len(atRisk) > 0:
		return Orphans, "orphans " + text.List(capi.DescribeAll(atRisk), few)
	case !slices.ContainsFunc(o.Pending(), func(f string) bool { return !capi.NeedsTopology(f) }):
		return Skips, "leaves its templates, which cleanup deletes"
	}
	return Orphans, "skips its cleanup, and may orphan whatever it stands for"
}
