package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/world"
)

var needsCases = []example{
	{"the provider's cluster went first", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Remove("AcmeCluster")
	}, "AcmeMachine/m0 reference-missing", `AcmeCluster/prod, which does not exist\n  Safe: Create that AcmeCluster again, as it was, with the identity or the Secret`},

	{"the identity is gone, by the log", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Remove("AcmeClusterIdentity")
		w.Logs("AcmeMachine/m0", `AcmeClusterIdentity "prod" not found`)
	}, "AcmeMachine/m0 credentials-gone", `AcmeCluster/prod → AcmeClusterIdentity/prod, which does not exist\n +acme-controller-manager, 12s ago: `},

	{"the namespace's deletion took the Secret", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Namespace.Deleted(time.Hour)
		w.Get("AcmeCluster/prod").Deleted(time.Hour).Spec = "{secretRef: {name: held}}"
		w.Logs("AcmeMachine/m0", `secrets "held" not found`)
	}, "AcmeMachine/m0 credentials-gone", `(?s)Secret team/held, which does not exist.*"held" not found.*Nothing can be created again`},

	{"the machine template went first", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine", "AcmeMachineTemplate")
		w.AddControlPlane("a")
		w.Delete(time.Hour, "Cluster", "KubeadmControlPlane")
	}, "KubeadmControlPlane/prod reference-missing", `AcmeMachineTemplate/prod, which does not exist`},

	{"the bootstrap config went first", func(w *world.World) {
		w.Get("Machine/m0").Deleted(time.Hour).Spec = `{bootstrap: {configRef: {kind: KubeadmConfig, name: m0}}, infrastructureRef: {kind: AcmeMachine, name: m0}}`
		w.Get("AcmeMachine/m0").Deleted(time.Hour)
		w.Logs("AcmeMachine/m0", "failed to retrieve bootstrap data")
	}, "AcmeMachine/m0 reference-missing", `KubeadmConfig/m0 went before its Machine`},

	{"its controller only says that it waits for that", func(w *world.World) {
		w.Get("Machine/m0").Deleted(time.Hour).Spec = `{bootstrap: {configRef: {kind: KubeadmConfig, name: m0}}, infrastructureRef: {kind: AcmeMachine, name: m0}}`
		w.Get("AcmeMachine/m0").Deleted(time.Hour)
		w.Works("AcmeMachine/m0", "Waiting for bootstrap data")
	}, "AcmeMachine/m0 reference-missing", `KubeadmConfig/m0 went before its Machine`},

	{"its controller says nothing", func(w *world.World) {
		w.Get("Machine/m0").Deleted(time.Hour).Spec = `{bootstrap: {configRef: {kind: KubeadmConfig, name: m0}}, infrastructureRef: {kind: AcmeMachine, name: m0}}`
		w.Get("AcmeMachine/m0").Deleted(time.Hour)
	}, "AcmeMachine/m0 controller-silent", `Its bootstrap config, KubeadmConfig/m0, went before its Machine`},

	{"k0smotron's is known to need it", func(w *world.World) {
		w.Remove("AcmeMachine")
		machine := w.Get("Machine/m0").Deleted(time.Hour)
		machine.Spec = `{bootstrap: {configRef: {kind: K0sWorkerConfig, name: m0}}, infrastructureRef: {kind: RemoteMachine, name: m0}}`
		w.Add("RemoteMachine/m0", "remotemachine.k0smotron.io/finalizer").OwnedBy(machine).Deleted(time.Hour)
	}, "RemoteMachine/m0 reference-missing", `(?s)K0sWorkerConfig/m0 went before its Machine.*Create that K0sWorkerConfig again`},

	{"the cloud refuses the key", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Logs("AcmeMachine/m0", world.KeysRefused)
	}, "AcmeMachine/m0 credentials-refused", "Put working credentials in Secret acme-system/prod-keys"},
}

func TestNeedsCauses(t *testing.T) { try(t, needsCases) }
