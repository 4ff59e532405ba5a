package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/test/world"
)

const preTerminate = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/"

var hookCases = []example{
	{"the control plane's hook, beside someone else's", func(w *world.World) {
		w.AddControlPlane("a", "b")
		w.Get("Machine/a").Deleted(time.Hour).Annotated(world.KCPHook).Annotated(preTerminate + "backup")
	}, "Machine/a hook", `kubectl annotate \S+/a -n team \S+/backup-\n$`},

	{"the control plane's hook on its last member", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.AddControlPlane("a")
		w.Delete(time.Hour, "Cluster", "KubeadmControlPlane")
		w.Get("Machine/a").Deleted(time.Hour).Annotated(world.KCPHook)
	}, "Machine/a hook", `Safe: Remove the hook. That costs nothing`},

	{"the control plane has kept its hook for hours", func(w *world.World) {
		w.AddControlPlane("a", "b", "c")
		w.Get("Machine/a").Deleted(world.Day).Annotated(world.KCPHook)
	}, "Machine/a hook", `Safe: It has had hours.*other members of etcd are healthy.*\n.*\n  Risk \(destroys\)`},

	{"Rancher guards etcd on a Machine that a MachineSet owns", func(w *world.World) {
		w.AddControlPlane()
		w.Get("Machine/m0").Deleted(world.Day).Annotated(preTerminate + "rke-bootstrap-cleanup")
	}, "Machine/m0 hook", `\)\.\n  Safe: It has had hours.*\n.*\n  Risk \(destroys\).*can cost quorum`},

	{"an unknown hook may guard etcd", func(w *world.World) {
		w.AddControlPlane("a", "b", "c")
		w.Get("Machine/a").Deleted(world.Day).Annotated(preTerminate + "leave").Meta.Labels[capi.ControlPlaneLabel] = ""
	}, "Machine/a hook", `guards etcd\n  Safe: Get the hook's owner to finish.\n  Risk \(destroys\).*can cost quorum`},

	{"a member of etcd is unhealthy", func(w *world.World) {
		w.AddControlPlane("a", "b", "c")
		w.Get("Machine/a").Deleted(time.Hour).Annotated(world.KCPHook)
		w.Get("Machine/c").Says("EtcdMemberHealthy=False", "NotHealthy", "alarm NOSPACE", time.Hour)
	}, "Machine/a hook", `(?s)Machine/c: EtcdMemberHealthy=False: alarm NOSPACE.*Safe: Mend Machine/c.*Risk \(destroys\)`},
}

func TestHookCauses(t *testing.T) { try(t, hookCases) }
