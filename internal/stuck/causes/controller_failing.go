package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// ControllerFailing says that the object's controller reports a failure, which may pass.
const ControllerFailing Reason = "controller-failing"

var controllerFailing = definition{word: ControllerFailing, rank: 170, check: (*Diagnosis).controllerFailing, mayGiveUp: true}

func (d *Diagnosis) controllerFailing(o *graph.Object) *Cause {
	failures := d.failures(o)
	for _, child := range d.awaitedChildren(o) {
		if own := d.failuresOn(child, o); len(own) > 0 {
			c := &Cause{Reason: ControllerFailing, Message: "It waits for its " + child.Kind + ", which reports a failure"}
			return d.quote(c, o, own...).remedy(None, "Put that right, and the deletion finishes by itself", d.kubectl("describe", child))
		}
	}
	if !slices.ContainsFunc(failures, Report.isFromController) || d.busyChild(o) != nil {
		return nil
	}
	c := d.quote(&Cause{Reason: ControllerFailing, Message: d.subject(o) + " reports a failure"}, o, failures...)
	c.detail(d.goneOwners(o)...)
	for _, chain := range d.Chains(d.Holder(o)) {
		if chain.End == graph.Present && len(d.absences(o, chain).reports) > 0 {
			c.detail(graph.Describe(chain.Last()) + " exists now")
			return c.remedy(None, "Have its controller try again at once", d.retryCommand(o))
		}
	}
	c.advise("It tries again by itself, and some failures pass. See whether this one lasts", d.logCommand(o))
	if slices.ContainsFunc(failures, func(r Report) bool { return capi.TellsOfUse(r.text) }) {
		d.adviseOnNetwork(c, o)
	}
	return c.remedy(None, "If it does, put it right. "+thenRetry, d.retryCommand(o))
}
