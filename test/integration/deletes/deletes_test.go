package deletes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func (f *fleet) records() []audit.Record {
	return slices.DeleteFunc(f.Audit(), func(r audit.Record) bool { return r.DryRun || r.Rule != "deletionOrder" })
}

func TestInModeAuditAnEarlyDeleteOnlyGetsAWarning(t *testing.T) {
	t.Parallel()
	f, user := newFleet(t, "mode: audit", "deletionOrder: {secrets: false}"), suite.As(t, "alice", "system:masters")
	require.NoError(t, user.Delete(ctx, f.secret))
	require.Empty(t, user.Heard())
	require.Zero(t, f.Metric(checked), "no Secret is shown to the service")

	require.NoError(t, user.Delete(ctx, f.network))
	require.Contains(t, user.Heard()[0], "would have refused this delete: AcmeCluster "+f.Name+"/prod is still needed by Machine "+f.Name+"/worker.")
	record := f.records()[0]
	require.Equal(t, "denied in-use false DELETE alice", fmt.Sprint(record.Decision, " ", record.Reason, " ", record.Enforced, " ", record.Operation, " ", record.User))
	require.Equal(t, []string{"Machine " + f.Name + "/worker"}, record.NeededBy)
	require.Equal(t, 1, f.Metric(checked, `result="warned"`))
	require.Zero(t, f.Metric("topology_guard_removals_by_hand_total"))

	out, err := suite.CLI(t, suite.Shared, "audit", suite.WriteFile(t, string(f.Pods[0].Stdout()))).Run()
	require.NoError(t, err)
	require.Regexp(t, `alice .* denied delete \(not enforced\) +acmeclusters`, out.Stdout)
}

func TestEachLayerWaitsForTheOneBeneathIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	controlPlane := f.addControlPlane()
	const member = "metadata: {namespace: %s, name: prod, labels: {cluster.x-k8s.io/cluster-name: prod}}"
	pool := f.create("{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, "+member+`, spec: {clusterName: prod, template: {spec: {
		clusterName: prod, bootstrap: {dataSecretName: none}, infrastructureRef: {apiGroup: acme.test, kind: Pool, name: prod}}}}}`, f.Name)
	require.ErrorContains(t, try(controlPlane), "is still needed by Cluster "+f.Name+"/prod.")
	f.patch(f.cluster, `{"metadata":{"finalizers":["cluster.cluster.x-k8s.io"]}}`)
	require.NoError(t, suite.Shared.Delete(ctx, f.cluster))
	require.NoError(t, try(controlPlane))
	require.NoError(t, suite.Shared.Status().Patch(ctx, controlPlane, suite.Merge(`{"status":{"externalManagedControlPlane":true}}`)))
	require.ErrorContains(t, try(controlPlane), "is still needed by MachinePool "+f.Name+"/prod.")

	for _, next := range []client.Object{f.machine, pool, controlPlane} {
		err := suite.Shared.Delete(ctx, f.network)
		require.True(t, apierrors.IsConflict(err), err)
		require.ErrorContains(t, err, "is still needed by "+next.GetObjectKind().GroupVersionKind().Kind)
		require.NoError(t, suite.Shared.Delete(ctx, next))
	}
	require.NoError(t, suite.Shared.Delete(ctx, f.network))
	require.ErrorContains(t, suite.Shared.Delete(ctx, f.secret), "is still needed by AcmeCluster "+f.Name+"/prod.")
	f.finish(f.network)
	require.NoError(t, suite.Shared.Delete(ctx, f.secret), "at once, whatever the service's watch has seen")

	require.Equal(t, 4, f.Metric(checked, `result="refused"`))
	require.Len(t, f.records(), 6, "with the deletes of the Cluster and the pool")
	require.Zero(t, f.Metric("topology_guard_errors_total"))
	everything := string(f.Pods[0].Stdout()) + f.Pods[0].Stderr() + fmt.Sprint(f.Events(f.secret))
	require.NotRegexp(t, password+"|bmV2ZXItdG8tYmUtc2hvd24h", everything)
}

func TestAStatedReasonLetsItThrough(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.patch(f.secret, `{"metadata":{"annotations":{"topology-guard.io/release":"from long ago","topology-guard.io/delete-anyway":" "}}}`)
	for _, obj := range []client.Object{f.secret, f.network} {
		denial := suite.Shared.Delete(ctx, obj)
		_, err := suite.Shared.PasteAsPrinted(f.CommandFrom(denial, "kubectl annotate"))
		require.ErrorContains(t, err, "says REASON, which is no reason")
		f.RunFromDenial(denial, "kubectl annotate")
		last := f.records()[len(f.records())-1]
		require.Equal(t, []string{"released", "stated-reason", "testing", obj.GetName()},
			[]string{string(last.Decision), string(last.Reason), last.Note, last.Name})
	}
	f.awaitGone(f.secret)
	require.Equal(t, 2, f.Metric(checked, `result="overridden"`))
}

func TestWhoMayDeleteASecretInUse(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	const secrets = `{apiGroups: [""], resources: [secrets], verbs: [delete]}`
	const ownKinds = `{apiGroups: [` + infrastructure + `], resources: ["*"], verbs: ["*"]}`
	const clusters = `{apiGroups: [cluster.x-k8s.io], resources: ["*"], verbs: ["*"]}`
	require.Error(t, f.account("janitor", "["+secrets+"]").Delete(ctx, f.secret))
	require.Error(t, f.account("gitops", "["+secrets+","+ownKinds+","+clusters+"]").Delete(ctx, f.secret))
	require.Len(t, f.records(), 2)
	require.Zero(t, f.Metric("topology_guard_service_account_denials_total"), "nothing is blocked, so no alert fires")

	require.NoError(t, f.account("provider", "["+secrets+","+ownKinds+"]").Delete(ctx, f.secret, client.DryRunAll))
	f.patch(f.secret, `{"metadata":{"finalizers":["`+infrastructure+`/secret"]}}`)
	require.NoError(t, suite.Shared.Delete(ctx, f.secret), "its provider holds it")
}

func TestWhatTheFilterKeepsFromTheService(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for _, obj := range []client.Object{
		f.addSecret(f.Name, "release", "helm.sh/release.v1"), f.addSecret(f.Name, "prod-kubeconfig", "cluster.x-k8s.io/secret"),
		f.create("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: topology-guard-ca}, type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: b}}", f.Name),
		f.Add("AcmeMachineTemplate", "prod", "owner=Cluster/prod"),
	} {
		require.NoError(t, suite.Shared.Delete(ctx, obj))
	}
	vm := f.Add("AcmeMachine", "worker", "owner=Machine/worker finalizer=acme.test/vm")
	require.NoError(t, suite.As(t, cases.Provider).Delete(ctx, vm))
	require.NoError(t, suite.Shared.Delete(ctx, vm), "it is terminating")
	require.NoError(t, suite.As(t, plane.Manager, "system:masters").Delete(ctx, f.machine))
	require.NoError(t, suite.As(t, cases.Rancher).Delete(ctx, f.addKey()))
	require.Zero(t, f.Metric(checked))

	require.NoError(t, suite.Shared.Delete(ctx, f.addSecret(f.Name, "other", "Opaque")))
	require.Equal(t, 1, f.Metric(checked, `result="passed"`))

	out, _ := suite.Shared.Kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:"+f.Name+":"+f.Name)
	require.Contains(t, out.Stdout, "*.cluster.x-k8s.io")
	require.NotContains(t, out.Stdout, "secrets")
}

// The API server's cache may lack the annotation yet. It then hears a refusal, and must try again with what is stored.
func TestADeleteRightAfterTheAnnotationOfAMove(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.awaitRefusal(f.secret, "is still needed")
	f.patch(f.cluster, `{"spec":{"paused":true}}`)
	annotate := suite.Merge(`{"metadata":{"annotations":{"` + plane.MoveAnnotation + `":""}}}`)
	for range 200 {
		require.NoError(t, suite.Shared.Patch(ctx, f.secret, annotate))
		require.NoError(t, suite.Shared.Delete(ctx, f.secret))
		f.secret = f.addSecret(f.Name, "prod-credentials", "Opaque")
	}
}

// Every installation is shown the delete of a cluster-scoped object, so this one runs alone.
func TestAnIdentityThatTwoNamespacesShare(t *testing.T) {
	f := newFleet(t)
	identity := f.create("{apiVersion: %s/v1beta2, kind: AcmeIdentity, metadata: {name: shared}, spec: {secretRef: keys}}", infrastructure)
	other, err := suite.Shared.AddPart(suite.NewNamespace(t), "AcmeCluster", "other", "finalizer=acme.test/network")
	require.NoError(t, err)
	for _, user := range []client.Object{f.network, other} {
		f.patch(user, `{"spec":{"secretRef":null,"identityRef":{"kind":"AcmeIdentity","name":"shared"}}}`)
	}
	f.awaitRefusal(identity, fmt.Sprintf("AcmeIdentity shared is still needed by AcmeCluster %s/prod, AcmeCluster %s/other.", f.Name, other.GetNamespace()))
	require.NoError(t, try(f.secret))

	keys := f.addSecret(f.Name, "keys", "Opaque")
	require.NoError(t, try(keys), "it has the name, but the provider runs elsewhere")
	manager := f.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: acme, labels: {cluster.x-k8s.io/provider: infrastructure-acme}},
		spec: {selector: {matchLabels: {app: acme}}, template: {metadata: {labels: {app: acme}}, spec: {containers: [{name: m, image: m}]}}}}`, f.Name)
	t.Cleanup(func() { require.NoError(t, suite.Shared.Delete(ctx, manager)) })
	for _, user := range []client.Object{f.network, other} {
		require.ErrorContains(t, try(keys), "needed by AcmeCluster "+user.GetNamespace())
		f.finish(user)
	}
	require.NoError(t, try(keys))
	require.NoError(t, suite.Shared.Delete(ctx, identity))
}

func TestAProviderThatComesLaterWithAGroupOfItsOwn(t *testing.T) {
	f := newFleet(t)
	suite.InstallKind(t, "infrastructure-zeta", "zeta.test", "ZetaCluster")
	user := f.create("{apiVersion: zeta.test/v1beta2, kind: ZetaCluster, metadata: {namespace: %s, name: z, finalizers: [zeta.test/net]}, "+
		"spec: {credentialsRef: {name: zeta}}}", f.Name)
	secret := f.addSecret(f.Name, "zeta", "Opaque")
	require.NoError(t, try(secret))

	f.Follow(f.FixFor("deletion-order warning deletes are not checked in zeta.test"))
	f.Restart()
	f.awaitRefusal(secret, "ZetaCluster")
	f.patch(user, `{"metadata":{"finalizers":null,"annotations":{"topology-guard.io/release":"test"}}}`)
	results, _ := f.Doctor()
	suite.RequireResult(t, results, "deletion-order ok mode deny, with Secrets; a replica reads 5 provider kinds")
	require.Equal(t, 1, strings.Count(results, "deletion-order "))
}

func TestASecretThatIsDeletedToBeCreatedAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.awaitRefusal(f.secret, "is still needed")
	f.patch(f.secret, `{"metadata":{"labels":{"clusterctl.cluster.x-k8s.io":"","cluster.x-k8s.io/provider":"infrastructure-acme"}}}`)
	require.NoError(t, suite.Shared.Delete(ctx, f.secret), "as clusterctl upgrade does with a provider's components")

	helm := f.chart(`{apiVersion: v1, kind: Secret, metadata: {name: prod-credentials, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}}`)
	for range 2 {
		_, err := helm("helm", "upgrade", "--install")
		require.NoError(t, err)
	}
}

// chart returns a way to run Helm on one that has that manifest, unless the value drop is set.
func (f *fleet) chart(manifest string) func(program string, args ...string) (plane.Output, error) {
	dir := f.t.TempDir()
	require.NoError(f.t, plane.WriteFiles(dir, map[string][]byte{"Chart.yaml": []byte("{apiVersion: v2, name: prod, version: 1.0.0}")}))
	require.NoError(f.t, plane.WriteFiles(dir+"/templates", map[string][]byte{"all.yaml": []byte("{{ if not .Values.drop }}\n---\n" + manifest + "\n{{ end }}")}))
	return func(program string, args ...string) (plane.Output, error) {
		return suite.Shared.Command(program, append(args, "prod", dir, "-n", f.Name)...).Run()
	}
}

func TestAnUpgradeInEitherHelmTellsOfARefusal(t *testing.T) {
	t.Parallel()
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.patch(f.network, `{"spec":{"secretRef":{"name":"charted"}}}`)
			helm := f.chart("apiVersion: v1\nkind: Secret\nmetadata: {name: charted}")
			_, err := helm(program, "install")
			require.NoError(t, err)
			f.awaitRefusal(plane.Object("{apiVersion: v1, kind: Secret, metadata: {name: charted, namespace: "+f.Name+"}}"), "is still needed")
			out, _ := helm(program, "upgrade", "--set=drop=true") // Helm 3 reports success.
			require.Contains(t, out.Stderr, "/charted is still needed by AcmeCluster")
		})
	}
}

func TestAnotherOperatorMayDeleteItsSecretOnceTheProviderHasFinished(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	operator := f.account("vault", `[{apiGroups: [""], resources: [secrets], verbs: [delete]}]`)
	f.patch(f.network, `{"metadata":{"finalizers":["acmecluster.`+infrastructure+`","vault.test/secret"]}}`)
	other := f.Add("AcmeMachineTemplate", "held", "terminating finalizer=vault.test/secret")
	f.awaitRefusal(f.secret, "is still needed")
	require.NoError(t, suite.Shared.Create(ctx, plane.FailureEvent(other, operator.Delete(ctx, f.secret).Error())))
	require.Contains(t, f.awaitCause("acmemachinetemplate/held", f.Name, causes.InUse).Details[0], "/prod-credentials is still needed by")

	require.NoError(t, suite.As(t, cases.Provider).Patch(ctx, f.network, suite.Merge(`{"metadata":{"finalizers":["vault.test/secret"]}}`)))
	require.NoError(t, operator.Delete(ctx, f.secret))
}
