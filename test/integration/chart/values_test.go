package chart

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// requireStoredAsRendered has the API server create the manifests in a dry run, and requires that it keeps every field.
func requireStoredAsRendered(t *testing.T, manifests string) {
	t.Helper()
	for _, document := range strings.Split(manifests, "\n---\n") {
		var rendered map[string]any
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), &rendered))
		if rendered == nil {
			continue
		}
		stored := plane.Object(document)
		require.NoError(t, suite.Shared.Create(ctx, stored, client.DryRunAll, client.FieldValidation("Strict")), document)
		text, err := json.Marshal(stored)
		require.NoError(t, err)
		var kept any
		require.NoError(t, json.Unmarshal(text, &kept))
		assert.Empty(t, drift(stored.GetKind(), rendered, kept))
	}
}

// drift returns the paths that were rendered, and are absent or different in what is stored.
func drift(path string, rendered, stored any) (paths []string) {
	switch want := rendered.(type) {
	case map[string]any:
		if got, ok := stored.(map[string]any); ok {
			for key, value := range want {
				paths = append(paths, drift(path+"."+key, value, got[key])...)
			}
			return paths
		}
	case []any:
		if got, ok := stored.([]any); ok && len(got) >= len(want) { // Admission adds tolerations to a pod.
			for i, value := range want {
				paths = append(paths, drift(fmt.Sprint(path, ".", i), value, got[i])...)
			}
			return paths
		}
	default:
		if want != nil && want == stored {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s: rendered %#v, stored %#v", path, rendered, stored)}
}

func TestWhatIsRenderedIsWhatIsStored(t *testing.T) {
	t.Parallel()
	for _, values := range []string{
		"",
		"{mode: audit, tls: {source: helm}, networkPolicy: {enabled: true}, metrics: {dashboard: {enabled: true}}}",
		"{rules: {machinesets: null, machinedeployments: {enabled: false}}, expectations: {resources: []}, releasers: []}",
		"{tls: {source: secret, secretName: mine}, webhook: {namespaceSelector: {matchLabels: {}, matchExpressions: []}}}",
		"{rules: {machinesets: {selector: {matchLabels: {}, matchExpressions: [{key: a, operator: Exists, values: []}]}}}}",
		"{resources: null, tolerations: [], podSecurityContext: null, securityContext: {capabilities: {add: []}}, podLabels: null}",
	} {
		requireStoredAsRendered(t, suite.Render(t, values))
	}
}

func TestAnyReleaseNameAndAlias(t *testing.T) {
	t.Parallel()
	render := func(name, chart string) string {
		out, err := plane.Command{Program: "helm", Args: []string{"template", name, chart, "-n", "default", "--kube-version=1.30.0"}}.Run()
		require.NoError(t, err)
		requireStoredAsRendered(t, out.Stdout)
		return suite.Find[corev1.Service](t, out.Stdout, "Service").Name
	}
	services := map[string]string{}
	for _, name := range []string{"a.b", "a-b", "1", "007", "1e3", "true", "null", "0.1", strings.Repeat("a", 51) + ".b", strings.Repeat("a", 51) + "-b"} {
		service := render(name, plane.Chart())
		require.NotContains(t, services, service, "%s gets the names of another release", name)
		services[service] = name
	}
	for _, alias := range []string{"topologyGuard", "My_Guard", "_", "123", "-x-"} {
		render("platform", suite.ParentChart(t, alias))
	}
}

func TestScalarsThatSetHasTyped(t *testing.T) {
	t.Parallel()
	for _, scalar := range []string{"20261225", "0", "true", "false"} {
		var args []string
		for _, value := range []string{
			"image.tag=X", "imagePullSecrets[0].name=X", "podLabels.a=X", "commonLabels.b=X", "podAnnotations.a=X", "nodeSelector.a=X",
			"service.annotations.a=X", "webhook.annotations.a=X", "serviceAccount.name=X", "serviceAccount.annotations.a=X",
			"priorityClassName=X", "nameOverride=X", "fullnameOverride=X", "releasers={X}", "tls.certManager.issuerRef.name=X",
			"tolerations[0].key=X", "tolerations[0].value=X", "resources.limits.cpu=1", "webhook.namespaceSelector.matchLabels.a=X",
			"rules.machinesets.selector.matchLabels.a=X", "rules.machinesets.finalizers={X}", "helmTest.enabled=false",
		} {
			args = append(args, "--set", strings.Replace(value, "X", scalar, 1))
		}
		manifests := suite.Render(t, "", args...)
		requireStoredAsRendered(t, manifests)
		pods := suite.Find[appsv1.Deployment](t, manifests, "Deployment").Spec.Template
		require.Equal(t, "registry.invalid/topology-guard:"+scalar, pods.Spec.Containers[0].Image)
		require.Equal(t, []string{scalar, scalar, scalar}, []string{pods.Labels["a"], pods.Spec.ServiceAccountName, pods.Spec.PriorityClassName})
		c, err := config.Strict.ParseConfigMap(suite.Find[corev1.ConfigMap](t, manifests, "ConfigMap").Data)
		require.NoError(t, err)
		require.True(t, c.Rules[2].IsReleaser(scalar))
		require.Equal(t, "a="+scalar, c.Namespaces.String())
	}

	image := func(values string, args ...string) string {
		return suite.Find[appsv1.Deployment](t, suite.Render(t, values, args...), "Deployment").Spec.Template.Spec.Containers[0].Image
	}
	require.Equal(t, "registry.invalid/topology-guard:20261225", image("image: {tag: 20261225}"))
	require.Equal(t, image(""), image("", "--set", "image.tag=null,podLabels.a=null"))
	for _, lossy := range []string{"1.10", "202612251200000001"} {
		_, err := suite.Template(t, "image: {tag: "+lossy+"}")
		require.Regexp(t, "image.tag", err)
	}
}

func TestAParentChartsImageValues(t *testing.T) {
	t.Parallel()
	const own = "image: {repository: %s, tag: v1}\nimagePullSecrets: [{name: own}]\nglobal: %s"
	for _, tc := range []struct{ repository, global string }{
		{"registry.test:5000/team/guard", "{imageRegistry: mirror.test/hub, imagePullSecrets: [shared]}"},
		{"team/guard", "{imageRegistry: mirror.test/hub/, imagePullSecrets: [{name: shared}, own]}"},
		{"localhost/team/guard", "{image: {registry: mirror.test/hub, pullSecrets: [shared]}, unrelated: 1}"},
	} {
		manifests := suite.Render(t, fmt.Sprintf(own, tc.repository, tc.global))
		for _, pod := range []corev1.PodSpec{suite.Find[appsv1.Deployment](t, manifests, "Deployment").Spec.Template.Spec, suite.Find[corev1.Pod](t, manifests, "Pod").Spec} {
			require.Equal(t, "mirror.test/hub/team/guard:v1", pod.Containers[0].Image)
			require.Equal(t, []corev1.LocalObjectReference{{Name: "shared"}, {Name: "own"}}, pod.ImagePullSecrets)
		}
	}
}

func TestNamespaceOverride(t *testing.T) {
	t.Parallel()
	manifests := suite.Render(t, "{namespaceOverride: elsewhere, networkPolicy: {enabled: true}, metrics: {serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}}", "--namespace=of-the-release")
	require.NotContains(t, manifests, "of-the-release")

	g := suite.Prepare(t, suite.Shared)
	args, err := g.ChartArgs(suite.Confine(g.Name), "{tls: {source: helm}, namespaceOverride: "+g.Name+"}")
	require.NoError(t, err)
	_, err = g.Helm("install", append(args, "--namespace=default")...)
	require.NoError(t, err)
	g.Start()
	_, err = g.Helm("upgrade", append(args, "--namespace=default")...)
	require.NoError(t, err)
	g.RequireRestores()
	results, _ := g.Doctor()
	suite.RequireResult(t, results, "reachable ok")
}

func TestServeReadsTheYAMLThatHelmReads(t *testing.T) {
	t.Parallel()
	const merged = `
rules:
  machinesets: &base {enabled: false, group: apps, resource: deployments, finalizers: [test.io/a], selector: {matchLabels: {ready: true}}}
  machinedeployments: {<<: *base}
  cluster-api: {<<: *base}
  mine:
    <<: *base
    enabled: true
    resource: statefulsets
`
	for _, text := range []string{"{}", "# Nothing yet.\n{}\n", merged} {
		charts, err := config.Strict.ParseConfigMap(suite.Find[corev1.ConfigMap](t, suite.Render(t, text), "ConfigMap").Data)
		require.NoError(t, err)
		served, err := config.Load(suite.WriteFile(t, text))
		require.NoError(t, err)
		require.NotEmpty(t, served.Rules)
		served.Rules[0].Enabled = nil // The chart leaves that key out.
		require.Equal(t, charts.Rules, served.Rules)
	}
}
