package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/test/world"
)

var topologyCases = []example{
	{"a MachineSet has lost its label", func(w *world.World) {
		delete(lastTopologyFinalizer(w).Meta.Labels, capi.OwnedLabel)
	}, "MachineSet/set label-missing", `kubectl label \S+/set -n team topology.cluster.x-k8s.io/owned=`},
	{"a MachineSet has lost its owner", func(w *world.World) {
		set := lastTopologyFinalizer(w)
		set.Meta.OwnerReferences, set.Meta.Labels[capi.DeploymentNameLabel] = nil, "md"
	}, "MachineSet/set no-owner", `(?s)Put the owner back.*"name":"md"`},
	{"the feature gate is off", func(w *world.World) {
		lastTopologyFinalizer(w)
		w.Managers["capi"].Topology = false
	}, "MachineSet/set topology-off", "Add ClusterTopology=true"},
}

func TestTopologyCauses(t *testing.T) { try(t, topologyCases) }

// lastTopologyFinalizer returns a MachineSet that nothing else holds.
func lastTopologyFinalizer(w *world.World) *world.Part {
	w.Remove("Machine", "AcmeMachine")
	set := w.Get("MachineSet/set").Deleted(time.Hour)
	set.Meta.Finalizers, set.Meta.Labels[capi.OwnedLabel] = []string{capi.MachineSetTopologyFinalizer}, ""
	return set
}
