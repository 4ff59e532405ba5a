package answers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/test/world"
)

func TestOnlyClusterAPI114NeedsALabelAnOwnerAndTheGateToRemoveATopologyFinalizer(t *testing.T) {
	for reason, arrange := range map[string]func(w *world.World, set *world.Part){
		"label-missing": func(_ *world.World, set *world.Part) { delete(set.Meta.Labels, capi.OwnedLabel) },
		"no-owner":      func(_ *world.World, set *world.Part) { set.Meta.OwnerReferences = nil },
		"topology-off":  func(w *world.World, _ *world.Part) { w.Managers["capi"].Topology = false },
	} {
		for version, want := range map[string]string{"1.14.2": reason, "1.15.0": "controller-silent"} {
			w := world.New(t, 1)
			w.Subject = "MachineSet/set"
			w.Remove("Machine", "AcmeMachine")
			w.Managers["capi"].Version = version
			set := w.Get("MachineSet/set").Deleted(time.Hour)
			set.Meta.Finalizers = []string{capi.MachineSetTopologyFinalizer}
			set.Meta.Labels[capi.OwnedLabel] = ""
			arrange(w, set)
			require.Equal(t, "MachineSet/set "+want, world.Blockers(world.FirstRound(t, w.Snapshot(), world.ByDefault)), version)
		}
	}
}

func TestAClusterClassDoesNotWaitForWhatItsInlineTemplatesName(t *testing.T) {
	w := world.New(t, 0)
	w.Subject = "ClusterClass/class"
	class := w.Add("ClusterClass/class", "backup.test/hold").Deleted(time.Hour)
	class.Meta.Labels = nil
	class.Spec = `{infrastructure: {template: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: AcmeClusterTemplate,
		spec: {template: {spec: {networkRef: {kind: AcmeCluster, name: prod}}}}}}}`
	w.Get("AcmeCluster/prod").Deleted(time.Hour)
	require.Equal(t, "ClusterClass/class other-finalizer", world.Blockers(world.FirstRound(t, w.Snapshot(), world.ByDefault)))
}
