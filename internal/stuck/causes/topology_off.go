package causes

import (
	"fmt"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// TopologyOff says that the controller that removes a topology finalizer is switched off.
const TopologyOff Reason = "topology-off"

var topologyOff = definition{word: TopologyOff, rank: 140, check: (*Diagnosis).topologyOff, mayGiveUp: true}

func (d *Diagnosis) topologyOff(o *graph.Object) *Cause {
	m, found := d.Manager(o)
	hasOtherFinalizer := slices.ContainsFunc(o.Claimed(), func(f string) bool { return !capi.NeedsTopology(f) })
	if !found || m.Topology || hasOtherFinalizer || !d.waitsForTopologyController(o) {
		return nil
	}
	c := &Cause{Reason: TopologyOff, Message: fmt.Sprintf("ClusterTopology is off in %s, so nothing removes its finalizer", m)}
	return c.remedy(None, "Add ClusterTopology=true to its --feature-gates", d.Shell.Kubectl("edit", "deployment", m.Name, "-n", m.Namespace))
}

// waitsForTopologyController reports whether the object has a finalizer that only that controller removes.
func (d *Diagnosis) waitsForTopologyController(o *graph.Object) bool {
	return slices.ContainsFunc(o.Meta.Finalizers, capi.NeedsTopology) && !d.TopologyFinalizersRetired(o)
}
