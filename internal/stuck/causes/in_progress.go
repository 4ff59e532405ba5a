package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// InProgress says that nothing seems to be wrong.
const InProgress Reason = "in-progress"

var inProgress = definition{word: InProgress, rank: 280, check: (*Diagnosis).inProgress, mayGiveUp: true}

const waitForIt = "Wait. A machine can take a quarter of an hour to go, and a managed cluster or a bare-metal host most of an hour"

// inProgress applies to any blocker, and so comes last.
func (d *Diagnosis) inProgress(o *graph.Object) *Cause {
	if child := d.busyChild(o); child != nil {
		c := &Cause{Reason: InProgress, Message: "It waits for its " + child.Kind + ", which is under way"}
		return c.detail(child.String()+" is "+child.Phase).advise(waitForIt, "")
	}
	return d.quiet(o, InProgress).advise(waitForIt, "")
}

// underWay returns the test for a condition in which a provider says that it is deleting.
func underWay(o *graph.Object) func(capi.Condition) bool {
	return func(c capi.Condition) bool { return !o.IsCore() && c.Reason == "Deleting" && c.Type != "Deleting" }
}

// quiet quotes what there is of a controller that reports no failure. Others may have reported one.
func (d *Diagnosis) quiet(o *graph.Object, reason Reason) *Cause {
	failures := d.failures(o)
	says := "reports no failure"
	switch {
	case len(failures) > 0:
		says = "has not said why it waits"
	case slices.ContainsFunc(o.Conditions, underWay(o)):
		says = "says that the deletion is under way"
	case !d.hasWholeLog(o):
		says = "shows no failure in what could be read, which is not all of its log"
	}
	c := &Cause{Reason: reason, Message: d.subject(o) + " " + says}
	for _, condition := range o.Conditions {
		if (underWay(o)(condition) || condition == o.Deleting()) && len(c.Details) < few {
			c.detail(condition.String())
		}
	}
	for _, r := range d.reportsOn(o) {
		if r.medium == inLog && !r.last.Before(o.Since()) {
			c.detail(d.line(o, r))
		}
	}
	return d.quote(c, o, failures...).detail(d.goneOwners(o)...)
}
