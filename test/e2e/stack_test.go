//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
)

// withTheWholeStack runs a test on a Cluster with one machine, with the service up and with it dead.
func withTheWholeStack(t *testing.T, test func(t *testing.T, f *site, alive bool)) {
	t.Parallel()
	for _, alive := range []bool{true, false} {
		t.Run(fmt.Sprint("alive=", alive), func(t *testing.T) {
			t.Parallel()
			f := newSite(t, source).guard(alive, "deletionOrder: {mode: off}")
			needsNothing.Store(f.namespace, true) // These delete in no order, which a dead service cannot prevent.
			f.bringUp(1)
			f.scale(1)
			test(t, f, alive)
		})
	}
}

// requireNothingRefused also reads Cluster API's log, which is the only witness when the service is dead.
func (f *site) requireNothingRefused() {
	f.t.Helper()
	require.Empty(f.t, f.audit(policy.Denied))
	for line := range strings.Lines(f.Core.Stderr()) {
		if strings.Contains(line, f.namespace) && strings.Contains(line, "cluster-api.guard.topology-guard.io") {
			f.t.Fatal(line)
		}
	}
	require.Empty(f.t, machinesAt(f.namespace), "no machine is orphaned")
}

func TestAPersonsStripOfEachLayerIsRefused(t *testing.T) {
	withTheWholeStack(t, func(t *testing.T, f *site, alive bool) {
		refusal := map[bool]string{true: "denied the request", false: "failed calling webhook"}[alive]

		cluster := f.list("Cluster")[0]
		cluster.SetFinalizers(nil)
		cluster.SetResourceVersion("")
		cluster.SetAnnotations(map[string]string{"team": "shop"}) // With no other change, it would be taken for a bare strip.
		manifest, err := cluster.MarshalJSON()
		require.NoError(t, err)
		replace := f.Command("kubectl", "replace", "-f", "-", "-o", "jsonpath={.metadata.finalizers}")
		replace.Stdin = string(manifest)
		f.await(func() error {
			out, err := replace.Run()
			if alive && !strings.Contains(out.Stdout, "cluster.cluster.x-k8s.io") || !alive && !strings.Contains(out.Stderr, refusal) {
				return fmt.Errorf("kubectl replace gave %q: %w", out, err)
			}
			return nil
		})

		f.pause(true) // So that every layer can be held in its deletion at once.
		for _, kind := range layers {
			obj := f.list(kind)[0]
			require.NoError(t, f.Delete(ctx, obj))
			require.ErrorContains(t, f.Patch(ctx, obj, strip), refusal, kind)
		}
		f.pause(false)
		f.awaitEmpty()
		require.Empty(t, machinesAt(f.namespace))
		for _, r := range f.audit(policy.Denied) {
			require.Equal(t, "admin", r.User)
		}
	})
}

func TestTheWholeStackBlocksNothingThatClusterAPIDoes(t *testing.T) {
	withTheWholeStack(t, func(t *testing.T, f *site, alive bool) {
		f.scale(3)
		f.scale(2)
		f.kubectl("patch", "testmachinetemplate", "class", "--type=merge", "-p", `{"spec":{"template":{"spec":{"size":"large"}}}}`)
		f.kubectl("annotate", "cluster", "prod", "rotate=now")
		f.await(func() error {
			if sizes := f.kubectl("get", "testmachines", "-o", "jsonpath={.items[*].spec.size}"); sizes != "large large" {
				return fmt.Errorf("the machines are %s", sizes)
			}
			return nil
		})
		f.scale(1)
		for _, cascade := range []string{"background", "foreground", "orphan"} {
			f.kubectl("delete", "machine", f.list("Machine")[0].GetName(), "--cascade="+cascade)
			f.awaitMachines(1)
		}
		f.kubectl("delete", "machineset", "--all", "--cascade=orphan")
		f.awaitMachines(1)
		f.kubectl("delete", "cluster", "prod", "--cascade=foreground")
		f.awaitEmpty()

		f.scale(1)
		f.kubectl("delete", "namespace", f.namespace, "--wait=false")
		f.await(func() error {
			if err := f.Get(ctx, client.ObjectKey{Name: f.namespace}, &corev1.Namespace{}); !apierrors.IsNotFound(err) {
				return fmt.Errorf("the namespace is still there: %s", f.kubectl("get", "cluster-api", "-o", "name"))
			}
			return nil
		})
		f.requireNothingRefused()
		if !alive {
			return
		}

		// A write that meets a conflict is admitted again, under a request of its own.
		rules, removers := map[string]sets.Set[string]{}, sets.New[string]()
		for _, r := range f.audit(policy.Released) {
			removers.Insert(r.User)
			for _, finalizer := range r.Finalizers {
				key := fmt.Sprint(r.UID, finalizer)
				rules[key] = sets.New(r.Rule).Union(rules[key])
				require.Len(t, rules[key], 1, "%s of %s %s", finalizer, r.Kind, r.Name)
			}
		}
		require.True(t, slices.Equal([]string{providerUser, plane.Manager}, sets.List(removers)), removers)
	})
}
