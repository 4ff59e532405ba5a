package deletes

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

var foreground = client.PropagationPolicy(metav1.DeletePropagationForeground)

// requireKeptFromCollector waits until the real garbage collector has been refused each object.
func (f *fleet) requireKeptFromCollector(objects ...client.Object) {
	f.t.Helper()
	for _, obj := range objects {
		isRefusal := func(r audit.Record) bool {
			return r.UID == obj.GetUID() && r.User == users.GarbageCollector && r.Decision == policy.Denied
		}
		suite.AwaitEqual(f.t, true, func() bool { return slices.ContainsFunc(f.records(), isRefusal) })
		require.NoError(f.t, suite.Shared.Get(ctx, client.ObjectKeyFromObject(obj), obj))
		require.Nil(f.t, obj.GetDeletionTimestamp(), nameOf(obj))
	}
}

func TestAPauseHoldsInAForegroundDelete(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	key, controlPlane, workers := f.addKey(), f.addControlPlane(), f.Add("MachineDeployment", "md", "owner=Cluster/prod")
	f.adopt(f.cluster, key)
	f.adopt(f.cluster, controlPlane)
	f.patch(f.cluster, `{"metadata":{"finalizers":["cluster.cluster.x-k8s.io"]},"spec":{"paused":true}}`)
	require.NoError(t, suite.Shared.Delete(ctx, f.cluster, foreground))
	f.requireKeptFromCollector(key, controlPlane, workers, f.network)

	// Once only foregroundDeletion holds the Cluster, nothing waits for it.
	require.NoError(t, suite.As(t, plane.Manager, "system:masters").Patch(ctx, f.cluster, suite.Merge(`{"metadata":{"finalizers":["foregroundDeletion"]}}`)))
	for _, obj := range []client.Object{key, controlPlane, workers} {
		f.awaitGone(obj)
	}
}

func TestKeysOutliveTheBootstrapConfigThatMadeThem(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	key, config := f.addKey(), f.addMember("bootstrap", "AcmeConfig", "first")
	f.adopt(config, key)
	require.NoError(t, suite.Shared.Delete(ctx, config, foreground))
	f.requireKeptFromCollector(key)

	cause := f.awaitCause("acmeconfig/first", f.Name, causes.InUse)
	_, err := suite.Shared.Paste(cause.Command)
	require.NoError(t, err)
	f.awaitGone(config)
	require.NoError(t, suite.Shared.Get(ctx, client.ObjectKeyFromObject(key), key))
}

func TestTheCollectorLeavesAProvidersMachineToItsMachine(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	machine := f.Add("Machine", "a", "finalizer=machine.cluster.x-k8s.io")
	vm := f.Add("AcmeMachine", "a", "owner=Machine/a")
	require.ErrorContains(t, try(vm), "delete the Machine")
	require.NoError(t, suite.Shared.Delete(ctx, machine, foreground))
	f.requireKeptFromCollector(vm)

	require.NoError(t, suite.As(t, plane.Manager, "system:masters").Patch(ctx, machine, suite.Merge(`{"metadata":{"finalizers":["foregroundDeletion"]}}`)))
	f.awaitGone(vm)
	f.awaitGone(machine)
}
