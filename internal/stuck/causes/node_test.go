package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/world"
)

var nodeCases = []example{
	{"several Machines drain", func(w *world.World) {
		w.AddMachine("m1").OwnedBy(w.Get("MachineSet/set"))
		w.Get("Machine/m0").Deleted(time.Hour).Says("Deleting=True", "DrainingNode", "* Pod db/db-0: budget db", time.Hour)
		w.Get("Machine/m1").Deleted(time.Hour).Says("Deleting=True", "DrainingNode", "* Pod mq/mq-0: budget mq", time.Hour)
	}, "Machine/m0 drain, Machine/m1 drain", `Machine/m0: \* Pod db/db-0: budget db\n +Machine/m1: \* Pod mq/mq-0: budget mq`},

	{"a budget has held a drain for hours", func(w *world.World) {
		w.Get("Machine/m0").Deleted(world.Day).Says("Deleting=True", "DrainingNode", "* Pod db/db-0: violates the disruption budget", world.Day)
	}, "Machine/m0 drain", `budget\n  Safe: In the workload cluster, give that PodDisruptionBudget room`},

	{"a volume has stayed attached for hours", func(w *world.World) {
		w.Get("Machine/m0").Deleted(world.Day).Says("Deleting=True", "WaitingForVolumeDetach", "* PersistentVolumeClaims: db/data", world.Day)
	}, "Machine/m0 volumes", `db/data\n  Risk \(skips\)`},

	{"Cluster API has failed for hours to reach the node", func(w *world.World) {
		w.Get("Machine/m0").Deleted(world.Day).Says("Deleting=True", "InternalError", "", world.Day)
		w.Event("Machine/m0", "failed to list pods: i/o timeout", time.Minute).Author = "machine-controller"
	}, "Machine/m0 controller-failing", `empties the node\n  Risk \(skips\).*\n.*exclude-node-draining= .*volume-detach=`},

	{"Cluster API has said nothing for hours", func(w *world.World) {
		w.Get("Machine/m0").Deleted(world.Day)
	}, "Machine/m0 controller-silent", `has not deleted AcmeMachine/m0 yet(?s:.*)exclude-node-draining=`},

	{"a volume stays attached", func(w *world.World) {
		w.Get("Machine/m0").Deleted(time.Minute).Says("Deleting=True", "WaitingForVolumeDetach", "* PersistentVolumeClaims: db/data", time.Minute)
	}, "Machine/m0 volumes", `(?s)db/data.*exclude-wait-for-node-volume-detach`},
}

func TestNodeCauses(t *testing.T) { try(t, nodeCases) }
