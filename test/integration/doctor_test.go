package integration

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/internal/cli/doctor"
	"github.com/topology-guard/topology-guard/test/plane"
)

// doctorOf returns a line for each result: its check, status, detail and fix.
func doctorOf(t testing.TB, p *plane.Plane, args ...string) (lines string, exit error) {
	t.Helper()
	out, exit := cli(t, p, append([]string{"doctor", "-o", "json"}, args...)...).Run()
	var report struct{ Items []doctor.Result }
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &report), "%v", exit)
	for _, r := range report.Items {
		require.True(t, r.Status != doctor.Failed || r.Fix != "", "a failure with no fix: %v", r)
		lines += fmt.Sprintln(r.Check, r.Status, r.Detail, r.Fix)
	}
	require.Equal(t, regexp.MustCompile(`(?m)^\S+ failed `).MatchString(lines), exit != nil, "the exit status\n%s", lines)
	return lines, exit
}

func (g *guard) doctor(args ...string) (string, error) {
	g.t.Helper()
	return doctorOf(g.t, g.Plane, append(args, "--installation="+g.Name)...)
}

func requireResult(t testing.TB, lines, pattern string) {
	t.Helper()
	require.Regexp(t, "(?m)^"+pattern, lines)
}

// It is not parallel, as every doctor would see its Cluster API manager.
func TestDoctor(t *testing.T) {
	require.NoError(t, shared.ApplyYAML(`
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
	require.NoError(t, shared.Create(ctx, manager))
	t.Cleanup(func() { require.NoError(t, shared.Delete(ctx, manager)) })
	const rancher = "system:serviceaccount:cattle-capi-system:capi-manager"

	g := install(t)
	set := g.machineSet()
	results, _ := g.doctor()
	requireResult(t, results, `releasers failed .*--set 'releasers=\{`+rancher+`\}'`)
	requireResult(t, results, "topology-gate warning ClusterTopology is off")
	requireResult(t, results, "coverage warning rule machinedeployments .* protects 0")
	require.Error(t, g.helmTest(), "helm test fails with doctor")

	require.NoError(t, shared.Patch(ctx, manager, client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--feature-gates","ClusterTopology=true"]}]`))))
	for mode, strip := range map[string]string{"audit": "reported", "deny": "denied"} {
		other := install(t, "mode: "+mode, "releasers: ['system:serviceaccount:cattle-*:capi-manager']")
		other.machineSet(finalizer)
		results, err := other.doctor()
		require.NoError(t, err)
		requireResult(t, results, "dry-run-strip ok .* is "+strip)
	}
	g.upgrade("releasers: [" + rancher + "]")
	require.NoError(t, g.pods[0].Terminate())
	g.start()
	results, err := g.doctor("--probe-watch", "-n", g.Name)
	require.NoError(t, err)
	for _, check := range []string{"webhook-entries", "ca-bundle", "releasers", "topology-gate", "watch-versions"} {
		requireResult(t, results, check+" ok")
	}
	requireResult(t, results, "coverage ok rule machinesets .* protects 1")
	requireResult(t, results, "dry-run-strip ok .* is restored")
	version := set.GetResourceVersion()
	g.stored(set)
	require.Equal(t, version, set.GetResourceVersion(), "doctor changes nothing")
	maps := &corev1.ConfigMapList{}
	require.NoError(t, shared.List(ctx, maps, client.InNamespace(g.Name)))
	require.Len(t, maps.Items, 1, "the probe cleans up")

	t.Run("as helm test", func(t *testing.T) {
		require.NoError(t, g.helmTest())
		require.True(t, apierrors.IsNotFound(shared.Get(ctx, client.ObjectKey{Name: g.Name + "-doctor"}, &rbacv1.ClusterRoleBinding{})))
	})

	t.Run("without permissions", func(t *testing.T) {
		results, err := g.doctor("--as=dev", "--probe-watch")
		require.NoError(t, err)
		requireResult(t, results, "installation not checked .*forbidden")
		requireResult(t, results, "watch-versions not checked .*forbidden")
	})

	t.Run("behind a proxy that rewinds deletes", func(t *testing.T) {
		proxy := newProxy(t)
		proxy.Rewrite(func(_ string, event []byte) []byte {
			return versionField.ReplaceAll(event, []byte(`"resourceVersion":"1"`))
		})
		kubeconfig, err := shared.WriteKubeconfig(proxy.Config)
		require.NoError(t, err)
		results, _ := g.doctor("--probe-watch", "--kubeconfig", kubeconfig)
		requireResult(t, results, "watch-versions failed")
	})

	t.Run("when things break", func(t *testing.T) {
		g.pods[1].Crash()
		stranger, err := certs.NewCA()
		require.NoError(t, err)
		g.injectCA(stranger.PEM)
		require.NoError(t, shared.Patch(ctx, configurations(g.Name)[1], client.RawPatch(types.JSONPatchType,
			[]byte(`[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"},{"op":"remove","path":"/webhooks/1"}]`))))
		results, _ := g.doctor()
		requireResult(t, results, "dry-run-strip failed .*failed calling webhook")
		requireResult(t, results, "ca-bundle failed .*unknown authority")
		requireResult(t, results, "webhook-entries failed .*wrong failurePolicy.*witness.topology-guard.io is missing")

		require.NoError(t, shared.Patch(ctx, configurations(g.Name)[1], merge(`{"webhooks":null}`)))
		require.NoError(t, shared.AwaitWebhooks())
		results, _ = g.doctor()
		requireResult(t, results, "dry-run-strip failed .* is not restored")
	})
}

// helmTest runs helm test, and plays the kubelet for its pod.
func (g *guard) helmTest() error {
	g.t.Helper()
	done := make(chan error, 1)
	go func() { _, err := g.Helm("test"); done <- err }()
	pod := &corev1.Pod{}
	awaitEqual(g.t, corev1.PodPending, func() corev1.PodPhase {
		_ = shared.Get(ctx, client.ObjectKey{Namespace: g.Name, Name: g.Name + "-doctor"}, pod)
		return pod.Status.Phase
	})
	cmd, err := shared.Container(g.Name, pod.Spec, shared.Config)
	require.NoError(g.t, err)
	out, err := cmd.Run()
	require.NotContains(g.t, strings.ToLower(out.Stdout), "forbidden", "the hook's rights are enough")
	require.Regexp(g.t, "dry-run-strip +ok", out.Stdout)
	pod.Status.Phase = map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[err == nil]
	require.NoError(g.t, shared.Status().Update(ctx, pod))
	return <-done
}
