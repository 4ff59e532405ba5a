package deletes

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/cases"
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
		require.ErrorContains(t, alice.Delete(ctx, obj), "belongs to the protected Cluster "+f.Name+"/prod.")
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

func TestAProtectedClusterGoesInAnOutageOnlyByAMoveOrWithoutItsLabel(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	f.Pods[0].Crash()
	f.patch(f.cluster, `{"metadata":{"annotations":{"topology-guard.io/delete-anyway":"please","`+plane.MoveAnnotation+`":""}}}`)
	require.ErrorContains(t, try(f.cluster), `failed calling webhook "protect.topology-guard.io"`)
	f.patch(f.cluster, `{"spec":{"paused":true}}`)
	require.NoError(t, try(f.cluster), "as clusterctl move deletes it")
	f.patch(f.cluster, `{"metadata":{"annotations":null,"labels":null}}`)
	require.NoError(t, try(f.cluster))
}

func TestOnlyARealReasonOrAMoveUnderWayLetsAPartGo(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	workers := f.Add("MachineDeployment", "md", "annotation="+plane.MoveAnnotation+"=")
	require.ErrorContains(t, try(workers), "Its mark from clusterctl move does not count")
	f.patch(f.cluster, `{"spec":{"paused":true}}`)
	require.NoError(t, suite.Shared.Delete(ctx, workers))
	require.Equal(t, []string{"denied protected", "deleted handover"}, f.Decisions(workers))

	for _, isUp := range []bool{true, false} {
		for _, reason := range []string{"false", "No", " 0 ", "", "REASON", "it is meant"} {
			f.patch(f.network, `{"metadata":{"annotations":{"topology-guard.io/delete-anyway":"`+reason+`"}}}`)
			require.Equal(t, reason == "it is meant", try(f.network) == nil, "%q, with the service up: %t", reason, isUp)
		}
		f.Pods[0].Crash()
	}
}

func TestWhyTellsToMoveAProtectedClusterWhoseNamespaceWasDeletedInAnOutage(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	kept := []client.Object{f.cluster, f.network, f.machine, f.addKey(), f.Add("AcmeMachineTemplate", "md", "")}
	// A test's release is in the namespace that it guards, and the commands need its config.
	f.patch(plane.Object("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: "+f.Name+", name: "+f.Name+"}}"), `{"metadata":{"finalizers":["test.io/keep"]}}`)
	f.Pods[0].Crash()
	require.NoError(t, suite.Shared.Delete(ctx, f.namespace()))
	_, err := suite.Shared.Kubectl("wait", "namespace/"+f.Name, "--for=condition=NamespaceDeletionContentFailure", "--timeout=2m")
	require.NoError(t, err)
	for _, obj := range kept {
		require.NoError(t, suite.Shared.Get(ctx, client.ObjectKeyFromObject(obj), obj))
		require.Nil(t, obj.GetDeletionTimestamp())
	}

	for _, args := range [][]string{{"why", "cluster/prod"}, {"why", "namespace/" + f.Name}, {"scan", "-o", "json"}} {
		out, err := f.Run(args...)
		require.NoError(t, err)
		require.Regexp(t, `(?s)can never scale, upgrade or heal again.*clusterctl move -n `+f.Name, out.Stdout)
		require.NotContains(t, out.Stdout, "webhookconfiguration")
	}
}

func TestASelectorOfOnesOwnTakesThePlaceOfTheLabel(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t, "protection: {selector: {matchLabels: {tier: gold}}}")
	require.NoError(t, try(f.cluster))
	f.patch(f.cluster, `{"metadata":{"labels":{"topology-guard.io/protect":null,"tier":"gold"}}}`)
	require.ErrorContains(t, try(f.cluster), "tier-")
	require.ErrorContains(t, try(f.machine), "belongs to the protected")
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

func TestTheCRDOfAControlPlaneThatHasNoFinalizer(t *testing.T) {
	f := newFleet(t)
	const group = "controlplane.cluster.x-k8s.io"
	suite.InstallKind(t, "control-plane-hosted", group, "HostedControlPlane")
	f.addMember("controlplane", "HostedControlPlane", "prod")
	crd := plane.Object(plane.ProviderCRD("control-plane-hosted", group, "HostedControlPlane"))
	require.NoError(t, try(crd), "no Cluster refers to it yet")
	f.patch(f.cluster, `{"spec":{"controlPlaneRef":{"apiGroup":"`+group+`","kind":"HostedControlPlane","name":"prod"}}}`)
	require.ErrorContains(t, try(crd), "is still needed by Cluster "+f.Name+"/prod.")

	f.patch(f.cluster, protect)
	defer f.patch(f.cluster, `{"metadata":{"labels":null}}`)
	require.ErrorContains(t, suite.As(t, cases.Rancher).Delete(ctx, crd, client.DryRunAll), "belongs to the protected Cluster "+f.Name+"/prod.")
}
