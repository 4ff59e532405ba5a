package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/world"
)

var hookCases = []example{
	{"the control plane's hook, beside someone else's", func(w *world.World) {
		w.AddControlPlane("a", "b")
		w.Get("Machine/a").Deleted(time.Hour).Annotated(world.KCPHook).Annotated("pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup")
	}, "Machine/a hook", `kubectl annotate \S+/a -n team \S+/backup-\n$`},

	{"the control plane's hook on its last member", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.AddControlPlane("a")
		w.Delete(time.Hour, "Cluster", "KubeadmControlPlane")
		w.Get("Machine/a").Deleted(time.Hour).Annotated(world.KCPHook)
	}, "Machine/a hook", `Safe: Remove the hook. That costs nothing`},

	{"a member of etcd is unhealthy", func(w *world.World) {
		w.AddControlPlane("a", "b", "c")
		w.Get("Machine/a").Deleted(time.Hour).Annotated(world.KCPHook)
		w.Get("Machine/c").Says("EtcdMemberHealthy=False", "NotHealthy", "alarm NOSPACE", time.Hour)
	}, "Machine/a hook", `(?s)Machine/c: EtcdMemberHealthy=False: alarm NOSPACE.*Safe: Mend Machine/c.*Risk \(destroys\)`},
}

func TestHookCauses(t *testing.T) { try(t, hookCases) }
