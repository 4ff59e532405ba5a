package undelete

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/test/world"
)

// planOf plans for a world whose control plane wants three machines.
func planOf(w *world.World) plan {
	plane := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicas": int64(3)}}}
	s := w.Snapshot()
	s.Namespace = world.Home
	return newPlan(&inventory{
		Graph:            graph.New(s),
		stored:           map[types.UID]*unstructured.Unstructured{"KubeadmControlPlane/prod": plane},
		isNamespaceGoing: w.Namespace.Meta.DeletionTimestamp != nil,
	}, "prod")
}

func deleted(t *testing.T) *world.World {
	w := world.New(t, 2)
	members := []string{"c0", "c1", "c2"}
	w.AddControlPlane(members...)
	for _, member := range members {
		w.Get("Machine/" + member).Meta.Labels[capi.ControlPlaneLabel] = ""
	}
	w.Get("Cluster/prod").Deleted(time.Minute)
	return w
}

func going(patterns ...string) func(*world.World) {
	return func(w *world.World) { w.Delete(time.Minute, patterns...) }
}

func names(objects []*graph.Object) string { return strings.Join(graph.Names(objects), " ") }

func TestWhatIsReplacedAndWhatIsLost(t *testing.T) {
	const groups = "Cluster/prod MachineDeployment/md MachineSet/set"
	workers := going("MachineDeployment", "MachineSet", "Machine/m0", "Machine/m1")
	for name, c := range map[string]struct {
		arrange        func(*world.World)
		replaced, lost string
	}{
		"nothing has begun":                 {going(), "Cluster/prod", ""},
		"the workers are draining":          {workers, groups + " Machine/m0 Machine/m1", ""},
		"the provider has been told of one": {func(w *world.World) { workers(w); going("AcmeMachine/m0")(w) }, groups + " Machine/m1", "Machine/m0"},
		"the provider has finished one":     {func(w *world.World) { workers(w); w.Remove("AcmeMachine/m0") }, groups + " Machine/m1", "Machine/m0"},
		"a server below the provider's machine is going": {func(w *world.World) {
			workers(w)
			w.Add("OpenStackServer/m0", "openstackserver."+world.Infrastructure).OwnedBy(w.Get("AcmeMachine/m0")).Deleted(time.Minute)
		}, groups + " Machine/m1", "Machine/m0 OpenStackServer/m0"},
		"the control plane has begun, and keeps its quorum": {
			going("KubeadmControlPlane", "Machine/c0", "Machine/c1", "AcmeMachine/c0"), "Cluster/prod KubeadmControlPlane/prod Machine/c1", "Machine/c0",
		},
		"a live control plane has taken a member out of etcd": {going("Machine/c0"), "Cluster/prod", "Machine/c0"},
		"it has yet to": {func(w *world.World) {
			w.Get("Machine/c0").Deleted(time.Minute).Annotated("pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup")
		}, "Cluster/prod Machine/c0", ""},
	} {
		w := deleted(t)
		c.arrange(w)
		p := planOf(w)
		require.Empty(t, p.tooLate, name)
		require.Equal(t, c.replaced, names(p.replaced), name)
		require.Equal(t, c.lost, names(p.lost), name)
		require.Len(t, p.kept, 5-strings.Count(c.lost, "Machine/"), name)
	}
}

func TestWhenItIsTooLate(t *testing.T) {
	for want, arrange := range map[string]func(*world.World){
		"its namespace is being deleted":                func(w *world.World) { w.Namespace.Deleted(time.Minute) },
		"AcmeCluster/prod is being deleted":             going("AcmeCluster"),
		"KubeadmControlPlane/prod has gone":             func(w *world.World) { w.Remove("KubeadmControlPlane") },
		"only 1 of the control plane's 3 machines can ": going("KubeadmControlPlane", "Machine", "AcmeMachine/c0", "AcmeMachine/c1"),
		"only 1 of the control plane's 3": func(w *world.World) {
			going("KubeadmControlPlane")(w)
			w.Remove("Machine/c0", "Machine/c1", "AcmeMachine/c0", "AcmeMachine/c1")
		},
		"has no Machine that would keep its etcd": func(w *world.World) {
			going("KubeadmControlPlane")(w)
			w.Remove("Machine", "AcmeMachine")
		},
	} {
		w := deleted(t)
		arrange(w)
		require.Contains(t, planOf(w).tooLate, want)
	}
}

func TestOnlyAMoveThatHasPausedTheClusterCounts(t *testing.T) {
	w := deleted(t)
	w.Get("Machine/m0").Annotated(capi.MoveAnnotation)
	require.False(t, planOf(w).isMoving)
	w.Get("Cluster/prod").Spec = "{paused: true}"
	require.True(t, planOf(w).isMoving)
	w.Get("Cluster/prod").Annotated(pauseAnnotation)
	require.False(t, planOf(w).isMoving)
}
