package commands

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// It is not parallel, as every doctor would see its Cluster API manager.
func TestDoctor(t *testing.T) {
	require.NoError(t, suite.Shared.ApplyYAML(`
apiVersion: v1
kind: Namespace
metadata: {name: cattle-capi-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: cattle-capi-system, name: capi-manager}
`))
	manager := plane.Object(`{apiVersion: apps/v1, kind: Deployment,
		metadata: {namespace: cattle-capi-system, name: manager, labels: {cluster.x-k8s.io/provider: cluster-api}},
		spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {serviceAccountName: capi-manager,
		containers: [{name: manager, image: manager, args: ["--feature-gates=MachinePool=true,ClusterTopology=false"]}]}}}}`)
	require.NoError(t, suite.Shared.Create(ctx, manager))
	t.Cleanup(func() { require.NoError(t, suite.Shared.Delete(ctx, manager)) })
	const rancher = "system:serviceaccount:cattle-capi-system:capi-manager"

	g := suite.Install(t)
	set := g.MachineSet()
	results, _ := g.Doctor()
	suite.RequireResult(t, results, `releasers failed .*--set 'releasers=\{`+rancher+`\}'`)
	suite.RequireResult(t, results, "topology-gate warning ClusterTopology is off")
	suite.RequireResult(t, results, "coverage warning rule machinedeployments .* protects 0")
	require.Error(t, g.HelmTest(), "helm test fails with doctor")

	require.NoError(t, suite.Shared.Patch(ctx, manager, client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--feature-gates","ClusterTopology=true"]}]`))))
	for mode, strip := range map[string]string{"audit": "reported", "deny": "denied"} {
		other := suite.Install(t, "mode: "+mode, "releasers: ['system:serviceaccount:cattle-*:capi-manager']")
		other.MachineSet(suite.Finalizer)
		results, err := other.Doctor()
		require.NoError(t, err)
		suite.RequireResult(t, results, "dry-run-strip ok .* is "+strip)
	}
	g.Upgrade("releasers: [" + rancher + "]")
	require.NoError(t, g.Pods[0].Terminate())
	g.Start()
	results, err := g.Doctor("--probe-watch", "-n", g.Name)
	require.NoError(t, err)
	for _, check := range []string{"webhook-entries", "ca-bundle", "releasers", "topology-gate", "watch-versions"} {
		suite.RequireResult(t, results, check+" ok")
	}
	suite.RequireResult(t, results, "coverage ok rule machinesets .* protects 1")
	suite.RequireResult(t, results, "dry-run-strip ok .* is restored")
	version := set.GetResourceVersion()
	g.Stored(set)
	require.Equal(t, version, set.GetResourceVersion(), "doctor changes nothing")
	maps := &corev1.ConfigMapList{}
	require.NoError(t, suite.Shared.List(ctx, maps, client.InNamespace(g.Name)))
	require.Len(t, maps.Items, 1, "the probe cleans up")

	t.Run("as helm test", func(t *testing.T) {
		require.NoError(t, g.HelmTest())
		require.True(t, apierrors.IsNotFound(suite.Shared.Get(ctx, client.ObjectKey{Name: g.Name + "-doctor"}, &rbacv1.ClusterRoleBinding{})))
	})

	t.Run("without permissions", func(t *testing.T) {
		results, err := g.Doctor("--as=dev", "--probe-watch")
		require.NoError(t, err)
		suite.RequireResult(t, results, "installation not checked .*forbidden")
		suite.RequireResult(t, results, "watch-versions not checked .*forbidden")
	})

	t.Run("behind a proxy that rewinds deletes", func(t *testing.T) {
		proxy := suite.NewProxy(t)
		proxy.Rewrite(func(_ string, event []byte) []byte {
			return versionField.ReplaceAll(event, []byte(`"resourceVersion":"1"`))
		})
		kubeconfig, err := suite.Shared.WriteKubeconfig(proxy.Config)
		require.NoError(t, err)
		results, _ := g.Doctor("--probe-watch", "--kubeconfig", kubeconfig)
		suite.RequireResult(t, results, "watch-versions failed")
	})

	t.Run("when things break", func(t *testing.T) {
		g.Pods[1].Crash()
		stranger, err := certs.NewCA()
		require.NoError(t, err)
		g.InjectCA(stranger.PEM)
		require.NoError(t, suite.Shared.Patch(ctx, suite.Configurations(g.Name)[1], client.RawPatch(types.JSONPatchType,
			[]byte(`[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"},{"op":"remove","path":"/webhooks/1"}]`))))
		results, _ := g.Doctor()
		suite.RequireResult(t, results, "dry-run-strip failed .*failed calling webhook")
		suite.RequireResult(t, results, "ca-bundle failed .*unknown authority")
		suite.RequireResult(t, results, "webhook-entries failed .*wrong failurePolicy.*witness.topology-guard.io is missing")

		require.NoError(t, suite.Shared.Patch(ctx, suite.Configurations(g.Name)[1], suite.Merge(`{"webhooks":null}`)))
		require.NoError(t, suite.Shared.AwaitWebhooks())
		results, _ = g.Doctor()
		suite.RequireResult(t, results, "dry-run-strip failed .* is not restored")
	})
}

var versionField = regexp.MustCompile(`"resourceVersion":"\d+"`)
