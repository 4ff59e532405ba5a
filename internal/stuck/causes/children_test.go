package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/world"
)

var childrenCases = []example{
	{"a prune took the provider's cluster", func(w *world.World) {
		w.Delete(time.Hour, "AcmeCluster")
	}, "AcmeCluster/prod waits-for-machines", `(?s)Machine/m0\n +Cluster/prod is live.*Safe: If the cluster is to stay.*Risk \(destroys\)`},

	{"a stray machine holds up the provider's cluster", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.Add("AcmeMachine/stray", "acmemachine."+world.Infrastructure)
		w.Delete(time.Hour, "Cluster", "AcmeCluster")
	}, "AcmeCluster/prod waits-for-machines", `(?s)AcmeMachine/stray\n.*no owner.*kubectl delete acmemachines.\S+/stray`},

	{"a provider has not deleted its child", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Add("OpenStackServer/m0", "openstackserver."+world.Infrastructure).OwnedBy(w.Get("AcmeMachine/m0"))
	}, "AcmeMachine/m0 live-child", `(?s)Its controller should have deleted that.*kubectl delete openstackservers`},
}

func TestChildrenCauses(t *testing.T) { try(t, childrenCases) }
