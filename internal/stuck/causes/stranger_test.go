package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/world"
)

var strangerCases = []example{
	{"another operator's object is being deleted", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Add("Disk/root", "operator.acme.test/disk").OwnedBy(w.Get("AcmeMachine/m0")).Deleted(time.Hour).Says("Ready=False", "Failed", world.Quota, world.Day)
	}, "Disk/root other-finalizer", `(?s)AcmeMachine/m0\n +└─ Disk/root.*` + world.Quota},

	{"an add-on's finalizer is in Cluster API's domain", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine", "AcmeCluster")
		w.Get("Cluster/prod").Deleted(time.Hour).Meta.Finalizers = []string{"fleet.addons.cluster.x-k8s.io"}
	}, "Cluster/prod other-finalizer", "neither Cluster API's nor a provider's: fleet.addons"},
}

func TestStrangerCauses(t *testing.T) { try(t, strangerCases) }
