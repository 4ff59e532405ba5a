package answers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/capi"
)

func TestOnlyClusterAPI114NeedsALabelAnOwnerAndTheGateToRemoveATopologyFinalizer(t *testing.T) {
	for reason, arrange := range map[string]func(w *world, set *part){
		"label-missing": func(_ *world, set *part) { delete(set.meta.Labels, capi.OwnedLabel) },
		"no-owner":      func(_ *world, set *part) { set.meta.OwnerReferences = nil },
		"topology-off":  func(w *world, _ *part) { w.managers["capi"].Topology = false },
	} {
		for version, want := range map[string]string{"1.14.2": reason, "1.15.0": "controller-silent"} {
			w := newWorld(t, 1)
			w.subject = "MachineSet/set"
			w.remove("Machine", "AcmeMachine")
			w.managers["capi"].Version = version
			set := w.get("MachineSet/set").deleted(time.Hour)
			set.meta.Finalizers = []string{capi.MachineSetTopologyFinalizer}
			set.meta.Labels[capi.OwnedLabel] = ""
			arrange(w, set)
			require.Equal(t, "MachineSet/set "+want, blockers(firstRound(t, w.snapshot(), byDefault)), version)
		}
	}
}

func TestAClusterClassDoesNotWaitForWhatItsInlineTemplatesName(t *testing.T) {
	w := newWorld(t, 0)
	w.subject = "ClusterClass/class"
	class := w.add("ClusterClass/class", "backup.test/hold").deleted(time.Hour)
	class.meta.Labels = nil
	class.spec = `{infrastructure: {template: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: AcmeClusterTemplate,
		spec: {template: {spec: {networkRef: {kind: AcmeCluster, name: prod}}}}}}}`
	w.get("AcmeCluster/prod").deleted(time.Hour)
	require.Equal(t, "ClusterClass/class other-finalizer", blockers(firstRound(t, w.snapshot(), byDefault)))
}
