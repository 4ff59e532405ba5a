package order

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const protect = `{"metadata":{"labels":{"topology-guard.io/protect":"true"}}}`

func protectedFleet(t *testing.T, values ...string) *fleet {
	f := newFleet(t, values...)
	f.patch(f.cluster, protect)
	return f
}

func (f *fleet) namespace() client.Object {
	return plane.Object("{apiVersion: v1, kind: Namespace, metadata: {name: " + f.Name + "}}")
}

func TestAProtectedClusterStaysUntilItsLabelHasComeOff(t *testing.T) {
	t.Parallel()
	f, alice := protectedFleet(t), suite.As(t, "alice", "system:masters")
	workers := f.Add("MachineDeployment", "md", "")
	f.patch(f.cluster, `{"metadata":{"annotations":{"topology-guard.io/delete-anyway":"please","`+plane.MoveAnnotation+`":""}}}`)
	for _, obj := range []client.Object{workers, f.machine, f.namespace()} {
		require.ErrorContains(t, alice.Delete(ctx, obj), "is protected with Cluster "+f.Name+"/prod.")
	}
	denial := alice.Delete(ctx, f.cluster)
	require.ErrorContains(t, denial, "Cluster "+f.Name+"/prod is protected.")
	require.Equal(t, 4, f.Metric("topology_guard_decisions_total", `reason="protected"`, `dry_run="false"`))

	f.RunFromDenial(denial, "kubectl label")
	f.patch(f.cluster, `{"metadata":{"annotations":null}}`)
	require.NoError(t, errors.Join(alice.Delete(ctx, workers), alice.Delete(ctx, f.cluster)))
	out, err := suite.CLI(t, suite.Shared, "audit", suite.WriteFile(t, string(f.Pods[0].Stdout()))).Run()
	require.NoError(t, err)
	for _, line := range []string{`alice .* denied delete +clusters`, `kubectl-label +unprotected +clusters`, `alice .* deleted +clusters`, `alice .* deleted +machinedeployments`} {
		require.Regexp(t, line, out.Stdout)
	}
}

func TestOnlyTheProtectedClusterItselfStaysInAnOutage(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	other := f.Add("Cluster", "other", "")
	f.Pods[0].Crash()
	require.ErrorContains(t, try(f.cluster), `failed calling webhook "protect.topology-guard.io"`)
	require.NoError(t, errors.Join(try(other), try(f.namespace()), try(f.machine)))
	require.NoError(t, suite.As(t, plane.Manager, "system:masters").Delete(ctx, f.cluster, client.DryRunAll))

	f.patch(f.cluster, `{"metadata":{"annotations":{"`+plane.MoveAnnotation+`":""}},"spec":{"paused":true}}`)
	require.NoError(t, try(f.cluster), "as clusterctl move deletes it")
	f.patch(f.cluster, `{"metadata":{"annotations":null,"labels":null}}`)
	require.NoError(t, try(f.cluster))
}

func TestASelectorOfOnesOwnTakesThePlaceOfTheLabel(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t, "protection: {selector: {matchLabels: {tier: gold}}}")
	require.NoError(t, try(f.cluster))
	f.patch(f.cluster, `{"metadata":{"labels":{"topology-guard.io/protect":null,"tier":"gold"}}}`)
	require.ErrorContains(t, try(f.cluster), "tier-")
	require.ErrorContains(t, try(f.machine), "is protected")
	results, _ := f.Doctor()
	suite.RequireResult(t, results, `protection ok 1 of \d+ Clusters? match tier=gold; a dry-run delete of `+f.Name+`/prod is refused`)

	f.Upgrade("mode: audit")
	alice := suite.As(t, "alice", "system:masters")
	require.NoError(t, alice.Delete(ctx, f.cluster))
	require.Contains(t, alice.Heard()[0], "would have refused this delete: Cluster "+f.Name+"/prod is protected.")
}

func TestWhyKnowsAnOwnerThatWaitsForAProtectedCluster(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	owner := f.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: owner}}", f.Name)
	f.cluster.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	require.NoError(t, suite.Shared.Update(ctx, f.cluster))
	require.NoError(t, suite.Shared.Delete(ctx, owner, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	cause := f.awaitCause("configmap/owner", f.Name, causes.Protected)
	require.Empty(t, cause.Command)
	require.Equal(t, causes.Destroys, cause.Remedies[1].Risk)
	require.Contains(t, cause.Remedies[1].Command, "topology-guard.io/protect-")
}

// Every installation is shown the delete of a CRD, so this one runs alone.
func TestACRDStaysWhileItsObjectsHaveFinalizers(t *testing.T) {
	f := newFleet(t)
	suite.InstallKind(t, "infrastructure-omega", infrastructure, "OmegaMachine")
	machine := f.Add("OmegaMachine", "m", "finalizer=omega.test/vm")
	crd := plane.Object(plane.ProviderCRD("infrastructure-omega", infrastructure, "OmegaMachine"))
	require.ErrorContains(t, try(crd), "is still needed by OmegaMachine "+f.Name+"/m.")
	f.finish(machine)
	require.NoError(t, try(crd))
}

func TestBeforeADelete(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	f.Add("AcmeMachine", "worker", "finalizer=acme.test/vm owner=Machine/worker")
	out, err := f.Run("why", "cluster/prod")
	require.NoError(t, err)
	require.Contains(t, out.Stdout, "It is protected, so its delete is refused.\nA delete would take, with no drain, 1 machine: at the provider, acme://worker")
	require.NotContains(t, out.Stdout, "would stick")

	f.patch(f.secret, `{"metadata":{"annotations":{"topology-guard.io/delete-anyway":"long ago"}}}`)
	out, err = f.Run("scan")
	require.NoError(t, err)
	require.Regexp(t, `^NAMESPACE.*\n\S+ +secrets/prod-credentials +at-risk .*delete-anyway.*\n$`, out.Stdout)

	require.NoError(t, suite.Shared.Delete(ctx, f.secret))
	out, err = f.Run("scan")
	require.NoError(t, err)
	require.Regexp(t, `^NAMESPACE.*\n\S+ +clusters/prod +at-risk .*credentials are gone\n$`, out.Stdout)
	out, err = f.Run("why", "cluster/prod")
	require.NoError(t, err)
	require.Regexp(t, `(?s)would stick:.*/prod-credentials, which does not exist.*Create that Secret again`, out.Stdout)
}
