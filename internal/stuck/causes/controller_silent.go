package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// ControllerSilent says that the object's controller has taken too long, and reports no failure.
const ControllerSilent Reason = "controller-silent"

var controllerSilent = definition{word: ControllerSilent, rank: 270, check: (*Diagnosis).controllerSilent, mayGiveUp: true}

func (d *Diagnosis) controllerSilent(o *graph.Object) *Cause {
	patience := d.Patience.Stuck
	if slices.ContainsFunc(o.Conditions, underWay(o)) {
		patience = d.Patience.Slow
	}
	if d.waited(o) < patience || d.busyChild(o) != nil {
		return nil
	}
	c := d.quiet(o, ControllerSilent)
	c.Message += ", but has not finished"
	if len(d.unreadOthers) > 0 {
		c.detail("It may wait for an object of another operator: " + text.Count(len(d.unreadOthers), "kind") + " could not be read")
	}
	c.advise("See whether it is at work, in its log and at the provider", d.logCommand(o))
	d.adviseOnNetwork(c, o)
	return c
}
