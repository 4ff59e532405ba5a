package graph_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/test/world"
)

func TestWhoWaitsForWhom(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange func(*world.World)
		// paths lead from the Cluster to each blocker.
		paths []string
	}{
		"a live Cluster has no blocker": {func(*world.World) {}, nil},
		"a deletion waits for its deepest terminating object": {func(w *world.World) { w.DeleteCluster(time.Hour) },
			[]string{"Cluster/prod MachineDeployment/md MachineSet/set Machine/m0 AcmeMachine/m0"}},
		"a live child makes its owner the blocker": {func(w *world.World) { w.Delete(time.Hour, "Machine") },
			[]string{"Cluster/prod MachineDeployment/md MachineSet/set Machine/m0"}},
		"a reference holds when a restore has dropped the owners": {func(w *world.World) {
			w.DeleteCluster(time.Hour)
			w.Get("AcmeMachine/m0").Meta.OwnerReferences = nil
		}, []string{"Cluster/prod MachineDeployment/md MachineSet/set Machine/m0 AcmeMachine/m0"}},
		"an object with only the label hangs on its Cluster": {func(w *world.World) { w.Add("Backup/b", "backup.test/keep").Deleted(time.Hour) },
			[]string{"Cluster/prod Backup/b"}},
		"a circle of owners still has a blocker": {func(w *world.World) {
			a, b := w.Add("Backup/a", "backup.test/keep").Deleted(time.Hour), w.Add("Backup/b", "backup.test/keep").Deleted(time.Hour)
			a.OwnedBy(w.Get("Cluster/prod")).OwnedBy(b.OwnedBy(a))
		}, []string{"Cluster/prod Backup/a Backup/b"}},
	} {
		w := world.New(t, 1)
		tc.arrange(w)
		var paths []string
		for _, path := range graph.New(w.Snapshot()).Tree(nil).Paths {
			paths = append(paths, strings.Join(graph.Names(path.Objects), " "))
		}
		require.Equal(t, tc.paths, paths, name)
	}
}

func TestOnlyWhatWasLookedForIsAbsent(t *testing.T) {
	machine := capi.Reference{Namespace: world.Home, Kind: "AcmeMachine", Name: "m0"}
	for want, arrange := range map[graph.Presence]func(*world.World){
		graph.Present: func(*world.World) {},
		graph.Absent:  func(w *world.World) { w.Remove("AcmeMachine") },
		graph.Unknown: func(w *world.World) { w.Hidden = []string{"AcmeMachine"} },
	} {
		w := world.New(t, 1)
		arrange(w)
		_, presence := graph.New(w.Snapshot()).Find(machine)
		require.Equal(t, want, presence)
	}
}

func TestAMachineOrphansNothingWhileItsProvidersObjectIsThere(t *testing.T) {
	w := world.New(t, 1)
	w.DeleteCluster(time.Hour)
	orphans := func() []string { return capi.IDs(graph.New(w.Snapshot()).ByUID("Machine/m0").Orphans()) }
	require.Empty(t, orphans())
	w.Remove("AcmeMachine")
	require.Equal(t, []string{"acme://m0"}, orphans())
}
