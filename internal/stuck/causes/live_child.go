package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// LiveChild says that a provider's object waits for a child that nobody has deleted.
const LiveChild Reason = "live-child"

var liveChild = definition{word: LiveChild, rank: 235, check: (*Diagnosis).liveChild, weighsItself: true}

func (d *Diagnosis) liveChild(o *graph.Object) *Cause {
	children := graph.Where(o.Children(), func(child *graph.Object) bool { return o.SharesProvider(child) && len(child.Finalizers()) > 0 })
	if !o.IsProviders() || len(children) == 0 || d.waited(o) < d.Patience.Stuck {
		return nil
	}
	c := &Cause{Reason: LiveChild, Message: "It waits for what it owns, which nobody has deleted"}
	c.detail(text.List(graph.Names(children), 5))
	child := children[0]
	if child.DoesMachinesWork() && capi.IsPool(o.Kind) && !hasCoreMachineOwner(child) {
		c.detail("A provider deletes a pool's machine by way of its Machine, and " + child.String() + " has none")
	} else {
		c.detail("Its controller should have deleted that. The garbage collector does so only once this has gone")
	}
	for _, r := range slices.Concat(d.reportsOn(o), d.reportsOn(child)) {
		if r.medium == inLog {
			c.detail(d.line(o, r))
		}
	}
	return c.remedy(Destroys, "If that is meant to go, delete it, and then ask again", d.deleteAll(children))
}

func hasCoreMachineOwner(o *graph.Object) bool {
	return slices.ContainsFunc(o.Owners(), func(owner *graph.Object) bool { return owner.GroupResource() == capi.Machines })
}
