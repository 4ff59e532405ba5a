//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const optionalRules = `rules: {machines: {enabled: true}, clusters: {enabled: true},
  machinesets-core: {enabled: true}, machinedeployments-core: {enabled: true}}`

var setups = []struct {
	name   string
	alive  bool
	values string
}{
	{"default", true, ""},
	{"service dead", false, ""},
	{"optional rules", true, optionalRules},
	{"injecting", true, suite.Injecting},
	{"optional rules and service dead", false, optionalRules},
}

func TestTheLifeOfACluster(t *testing.T) {
	t.Parallel()
	for _, setup := range setups {
		t.Run(setup.name, func(t *testing.T) {
			t.Parallel()
			f := newSite(t, source).guard(setup.alive, setup.values)
			stop := f.watchWorkers()
			f.bringUp(10)
			require.Empty(t, f.scan(), "every template is in use")

			f.kubectl("patch", "testmachinetemplate", "class", "--type=merge", "-p", `{"spec":{"template":{"spec":{"size":"large"}}}}`)
			f.kubectl("annotate", "cluster", "prod", "rotate=now") // Nothing watches the class's templates.
			f.await(func() error {
				if sizes := f.kubectl("get", "testmachinetemplates", "-o", "jsonpath={..size}"); strings.Count(sizes, "small") > 1 {
					return fmt.Errorf("old templates are left: %s", sizes)
				}
				return nil
			})
			f.awaitGroups(10)

			f.setGroups(9, 1)
			f.awaitGroups(9)
			f.awaitCount(1, "Machine")
			require.Empty(t, f.scan())
			f.deleteCluster()

			seen := stop()
			t.Logf("versions: %+v; %d injected, %d restored, %d released",
				seen, len(f.audit(policy.Injected)), len(f.audit(policy.Restored)), len(f.audit(policy.Released)))
			require.Zero(t, seen.lostTopology, "the other controller overwrote the topology finalizer")
			require.Zero(t, seen.unmended, "an overwritten finalizer never came back")
			keepsBoth := setup.alive || setup.values == optionalRules // Otherwise nothing can restore it, and to refuse would block Cluster API.
			for _, drop := range seen.repeated {
				isAboutIt := func(r audit.Record) bool { return r.UID == drop.uid }
				if drop.isTopology || keepsBoth {
					require.True(t, slices.ContainsFunc(f.audit(policy.Restored), isAboutIt), "a finalizer was dropped with no overwrite before it")
				}
			}
			if keepsBoth {
				require.Zero(t, seen.lost, "one controller overwrote the other's finalizer")
			}
			require.Equal(t, strings.HasPrefix(setup.values, suite.Injecting), seen.bare == 0, "only a rule that injects adds anything")
			if !setup.alive {
				return
			}
			require.Empty(t, f.audit(policy.Denied))
			released := map[string]bool{}
			for _, r := range f.audit(policy.Released) {
				released[r.Rule] = true
			}
			require.Len(t, released, map[bool]int{true: 7, false: 3}[setup.values == optionalRules], "each rule saw Cluster API finish")
		})
	}
}

// forceOut removes five of ten groups in the way of an impatient operator, and returns how many strips were refused.
func (f *site) forceOut() (refused int) {
	f.t.Helper()
	f.bringUp(10)
	f.pause(true)
	f.setGroups(5, 0)
	for _, worker := range f.workers() {
		if worker.GetLabels()["topology.cluster.x-k8s.io/deployment-name"] >= "md-5" {
			require.NoError(f.t, f.Delete(ctx, worker))
			if err := f.Patch(ctx, worker, strip); err != nil && strings.Contains(err.Error(), "denied the request") {
				refused++
			}
		}
	}
	return refused
}

func TestForceRemovingFinalizers(t *testing.T) {
	t.Run("leaks templates without the guard", func(t *testing.T) {
		f := newSite(t, source)
		require.Zero(t, f.forceOut())
		f.pause(false)
		f.setGroups(4, 0) // Once this one has gone properly, Cluster API has had its chance at the others.
		f.awaitCount(8, "MachineDeployment", "MachineSet")
		f.awaitCount(8+1+10, "TestMachineTemplate", "TestConfigTemplate")

		leaked := map[string]string{}
		for _, template := range f.templates() {
			if template.GetLabels()["topology.cluster.x-k8s.io/deployment-name"] >= "md-5" {
				leaked[strings.ToLower(template.GetKind())+"s/"+template.GetName()] = "leaked unreferenced"
			}
		}
		require.Len(t, leaked, 10)
		require.Equal(t, leaked, f.scan())

		backup := t.TempDir() + "/templates.yaml"
		for _, args := range [][]string{{"--backup", backup}, nil} {
			_, err := f.run(append([]string{"cleanup", "--older-than=0s", "--yes"}, args...)...)
			require.NoError(t, err)
			f.awaitGroups(4)
			if args != nil {
				f.kubectl("create", "-f", backup)
				require.Equal(t, leaked, f.scan())
			}
		}
		f.deleteCluster()
	})
	t.Run("leaks none with it", func(t *testing.T) {
		f := newSite(t, source).guard(true, "")
		require.Equal(t, 10, f.forceOut())
		want := append(slices.Repeat([]string{"stuck cluster-paused"}, 10), "at-risk cluster-paused")
		require.ElementsMatch(t, want, slices.Collect(maps.Values(f.scan())))
		f.pause(false)
		f.awaitGroups(5)
		require.Empty(t, f.scan())
		f.deleteCluster()
	})
}

func TestClusterctlMove(t *testing.T) {
	t.Parallel()
	for _, setup := range setups {
		t.Run(setup.name, func(t *testing.T) {
			t.Parallel()
			from, to := newSite(t, source), newSite(t, target)
			to.namespace = from.namespace
			from.guard(setup.alive, setup.values).bringUp(1)
			from.scale(2)
			to.guard(setup.alive, setup.values)

			require.NoError(t, from.move(to, from.Kubeconfig))

			require.Empty(t, from.workers(), "clusterctl can report success and still leave these terminating")
			from.awaitEmpty()
			to.awaitGroups(1)
			to.awaitMachines(2)
			require.Len(t, machinesAt(to.namespace), 2)
			require.Empty(t, slices.Concat(from.audit(policy.Denied), to.audit(policy.Denied)))
			require.Equal(t, setup.alive, slices.ContainsFunc(from.audit(policy.Released), func(r audit.Record) bool {
				return r.Reason == policy.ReasonHandover
			}))
			to.deleteCluster()
		})
	}
}

// clusterctl 1.5 to 1.9.4 annotates, strips, and only then deletes. The test sends those requests itself.
func TestTheOlderMoveOrderWithBackfillRunning(t *testing.T) {
	f := newSite(t, target).guard(true, suite.Injecting)
	f.bringUp(3)
	// This Cluster API would add the finalizers back itself, even while paused.
	require.NoError(t, f.Core.Stop())
	defer func() { require.NoError(t, f.Core.Start()) }()

	workers := f.workers()
	for _, worker := range workers {
		require.NoError(t, f.Patch(ctx, worker, merge(`{"metadata":{"annotations":{"`+plane.MoveAnnotation+`":""}}}`)))
		require.NoError(t, f.Patch(ctx, worker, strip))
	}
	// Once backfill has repaired a later object of each kind, it has seen these too.
	var decoys []*unstructured.Unstructured
	for kind := range workerFinalizers {
		decoy := plane.Object(plane.WorkerYAML(kind, f.namespace, "decoy"))
		require.NoError(t, f.Create(ctx, decoy))
		require.NoError(t, f.Patch(ctx, decoy, merge(`{"metadata":{"annotations":{"topology-guard.io/release":"decoy"},"finalizers":null}}`)))
		decoys = append(decoys, decoy)
	}
	f.await(func() error {
		if repaired := f.audit(audit.Backfilled); len(repaired) != len(decoys) {
			return fmt.Errorf("backfill repaired %v", repaired)
		}
		return nil
	})
	for _, worker := range workers {
		require.NoError(t, client.IgnoreNotFound(f.Delete(ctx, worker)))
	}
	require.Len(t, f.workers(), len(decoys))
}

func TestAWrongReleaserIsPutRightByAnUpgrade(t *testing.T) {
	t.Parallel()
	f := newSite(t, source).guard(true, "releasers: [system:serviceaccount:elsewhere:capi-manager]")
	f.bringUp(2)
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	f.await(func() error {
		if len(f.audit(policy.Denied)) == 0 || !strings.Contains(f.Core.Stderr(), `add \"`+plane.Manager+`\" to the Helm value releasers`) &&
			!strings.Contains(f.Core.Stderr(), `add "`+plane.Manager+`" to the Helm value releasers`) {
			return errors.New("no denial in Cluster API's log names the identity to add")
		}
		return nil
	})
	require.NotEmpty(t, f.workers(), "the deletion waits")
	require.Equal(t, plane.Manager, f.audit(policy.Denied)[0].User)

	require.NoError(t, f.release.Upgrade(f.confine())) // Not even the pod is replaced.
	f.awaitEmpty()
}
