package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// raiseRisks raises the risk of each remedy that would let a deletion begin to take machines. Whoever follows it may not have
// meant the delete.
func raiseRisks(b evidence.Blocker, c *Cause) {
	beneath, _ := graph.Walk(b.Object)
	untouched := graph.Where(beneath[1:], graph.StandsForSomething)
	hasMachines := slices.ContainsFunc(untouched, func(o *graph.Object) bool { return capi.IsMachine(o.Kind) })
	letsItGoOn := func(r Remedy) bool { return !r.changesNothing && r.Risk != Destroys }
	if !hasMachines || b.HasBegunToGo() || !slices.ContainsFunc(c.Remedies, letsItGoOn) {
		return
	}
	c.detail("The deletion has not begun to take these machines. Once it goes on, it destroys " + takes(untouched))
	for i, r := range c.Remedies {
		if letsItGoOn(r) {
			c.Remedies[i].Risk = Destroys
		}
	}
	c.Remedies = slices.Insert(c.Remedies, 0, ifMistaken(b, "pause the Cluster first"))
}

// takes names what a deletion of the objects destroys.
func takes(objects []*graph.Object) string {
	machines := graph.Where(objects, func(o *graph.Object) bool { return o.IsCore() })
	atProvider := capi.DescribeAll(graph.AtRisk(objects...))
	switch {
	case len(atProvider) == 0:
		return text.List(graph.Names(objects), few)
	case len(machines) == 0:
		return text.List(atProvider, few)
	}
	return text.Count(len(machines), "machine") + ": at the provider, " + text.List(atProvider, few)
}
