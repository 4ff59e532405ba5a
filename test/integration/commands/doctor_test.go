package commands

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// deployManager gives the cluster a Deployment of Cluster API's manager. Every doctor sees it, so the test must not be parallel.
func deployManager(t *testing.T, namespace, gates string) {
	deploy(t, namespace, "manager", "cluster-api", gates)
}

// deploy gives the cluster a Deployment that runs as capi-manager. It has no label if provider is empty.
func deploy(t *testing.T, namespace, name, provider, gates string) {
	t.Helper()
	for _, manifest := range []string{"{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", "{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: capi-manager}}"} {
		require.NoError(t, client.IgnoreAlreadyExists(suite.Shared.Create(ctx, plane.Object(fmt.Sprintf(manifest, namespace)))))
	}
	manager := plane.Object(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment,
		metadata: {namespace: %s, name: %s},
		spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {serviceAccountName: capi-manager,
		containers: [{name: manager, image: "manager:v1.14.2", args: ["--feature-gates", %q]}]}}}}`, namespace, name, gates))
	if provider != "" {
		manager.SetLabels(map[string]string{"cluster.x-k8s.io/provider": provider})
	}
	require.NoError(t, suite.Shared.Create(ctx, manager))
	t.Cleanup(func() { require.NoError(t, suite.Shared.Delete(ctx, manager)) })
}

// editEntries changes every entry of both configurations, as someone other than Helm.
func editEntries(t *testing.T, g *suite.Guard, edit func(entry map[string]any)) {
	t.Helper()
	for _, kind := range []string{"Mutating", "Validating"} {
		configuration := plane.Object("{apiVersion: admissionregistration.k8s.io/v1, kind: " + kind + "WebhookConfiguration}")
		require.NoError(t, suite.Shared.Get(ctx, client.ObjectKey{Name: g.Name}, configuration))
		for _, item := range configuration.Object["webhooks"].([]any) {
			edit(item.(map[string]any))
		}
		require.NoError(t, suite.Shared.Update(ctx, configuration))
	}
	require.NoError(t, suite.Shared.AwaitWebhooks())
}

func strangersBundle(t *testing.T) string {
	stranger, err := certs.NewCA()
	require.NoError(t, err)
	return base64.StdEncoding.EncodeToString(stranger.PEM)
}

func TestDoctorOnASoundInstallation(t *testing.T) {
	deployManager(t, "cattle-capi-system", "ClusterTopology=true")
	for mode, strip := range map[string]string{"restore": "restored", "audit": "reported", "deny": "denied"} {
		g := suite.Install(t, "mode: "+mode, "releasers: ['system:serviceaccount:cattle-*:capi-manager']")
		set := g.MachineSet(suite.Finalizer)
		version := set.GetResourceVersion()
		results, err := g.Doctor("--probe-watch", "-n", g.Name)
		require.NoError(t, err)
		for _, check := range []string{"webhook-entries", "ca-bundle", "reachable", "releasers", "topology-gate", "watch-versions"} {
			suite.RequireResult(t, results, check+" ok")
		}
		suite.RequireResult(t, results, "coverage ok rule machinesets .* protects 1")
		suite.RequireResult(t, results, "coverage warning rule machinedeployments .* protects 0")
		suite.RequireResult(t, results, "dry-run-strip ok .* is "+strip)

		g.Stored(set)
		require.Equal(t, version, set.GetResourceVersion(), "doctor changes nothing")
		maps, templates := &corev1.ConfigMapList{}, &corev1.PodTemplateList{}
		require.NoError(t, suite.Shared.List(ctx, maps, client.InNamespace(g.Name)))
		require.Len(t, maps.Items, 1, "the watch probe cleans up")
		require.NoError(t, suite.Shared.List(ctx, templates))
		require.Empty(t, templates.Items)
	}
}

func TestDoctorWithoutPermissions(t *testing.T) {
	t.Parallel()
	results, err := suite.DoctorOf(t, suite.Shared, "--as=dev", "--probe-watch")
	require.NoError(t, err)
	suite.RequireResult(t, results, "installation not checked .*forbidden")
	suite.RequireResult(t, results, "watch-versions not checked .*forbidden")
}

func TestAManagedClustersExclusionsAreNoFailure(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	g.MachineSet(suite.Finalizer)
	add := func(term string) {
		editEntries(t, g, func(entry map[string]any) {
			terms, _, _ := unstructured.NestedSlice(entry, "namespaceSelector", "matchExpressions")
			terms = append(terms, plane.Object("{kind: Term, term: " + term + "}").Object["term"])
			require.NoError(t, unstructured.SetNestedSlice(entry, terms, "namespaceSelector", "matchExpressions"))
		})
	}
	add("{key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}")
	add("{key: control-plane, operator: DoesNotExist}")
	report, err := g.HelmTest()
	require.NoError(t, err, report)
	require.Regexp(t, "dry-run-strip +ok", report)

	add("{key: kubernetes.io/metadata.name, operator: NotIn, values: [" + g.Name + "]}")
	results, err := g.Doctor()
	require.NoError(t, err)
	suite.RequireResult(t, results, "reachable ok")
	suite.RequireResult(t, results, "coverage warning .* but not 1 in namespaces that the cluster has excluded")

	add("{key: opted-in, operator: Exists}")
	results, _ = g.Doctor()
	suite.RequireResult(t, results, "webhook-entries failed .*wrong namespaceSelector")
}

// There is no object to try a strip on.
func TestHelmTestFailsWhenTheAPIServerCannotCallThePods(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"restore", "deny", "audit"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			g := suite.InstallOn(t, suite.Shared, "mode: "+mode)
			report, err := g.HelmTest()
			require.Error(t, err)
			require.Regexp(t, "reachable +failed", report)

			// The Secret and the bundle agree, so only a call can show that the pod serves something else.
			dir := t.TempDir()
			require.NoError(t, plane.Mount(dir, suite.Issue(t, suite.Day, "another.test")))
			g.StartVia(suite.Shared.Config, "--cert-dir="+dir)
			report, err = g.HelmTest()
			require.Error(t, err)
			require.Regexp(t, "(?s)ca-bundle +ok.*reachable +failed[^\n]*x509", report)

			g.Restart()
			report, err = g.HelmTest()
			require.NoError(t, err, report)
		})
	}
}

func TestCommandsSkipKeysThatTheyDoNotKnow(t *testing.T) {
	t.Parallel()
	g := suite.InstallOn(t, suite.Shared)
	set := g.Terminating()
	configMap := &corev1.ConfigMap{}
	require.NoError(t, suite.Shared.Get(ctx, g.Key(), configMap))
	configMap.Data["config.yaml"] += "fromTheFuture: true\n"
	require.NoError(t, suite.Shared.Update(ctx, configMap))

	for _, args := range [][]string{{"scan"}, {"release", "ms/" + set.GetName(), "--reason=test"}} {
		out, err := g.Run(args...)
		require.NoError(t, err)
		require.Regexp(t, "note: skipped .*fromTheFuture", out.Stderr)
	}
	results, _ := g.Doctor()
	suite.RequireResult(t, results, "installation warning .*fromTheFuture")
	_, err := g.StartPod()
	require.ErrorContains(t, err, "fromTheFuture", "serve stays strict")
}
