package chart

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/test/suite"
)

func TestTimeoutsNeverAddUpPastADeadline(t *testing.T) {
	t.Parallel()
	for _, count := range []int{1, 2, 3, 14} {
		var rules []string
		for i := range count {
			rules = append(rules, fmt.Sprintf("r%d: {resource: pods, finalizers: [test.io/a%[1]d], inject: true}", i))
		}
		manifests := suite.Render(t, "{webhook: {timeoutSeconds: 30}, rules: {"+strings.Join(rules, ",")+"}}")
		ours := regexp.MustCompile(`^r\d+\.`).MatchString
		var inTurn, atOnce int32
		for _, entry := range suite.Find[registrationv1.MutatingWebhookConfiguration](t, manifests, "MutatingWebhookConfiguration").Webhooks {
			if ours(entry.Name) {
				inTurn += 2 * *entry.TimeoutSeconds // It may be called again.
			}
		}
		for _, entry := range suite.Find[registrationv1.ValidatingWebhookConfiguration](t, manifests, "ValidatingWebhookConfiguration").Webhooks {
			if ours(entry.Name) {
				atOnce = max(atOnce, *entry.TimeoutSeconds)
			}
		}
		require.Positive(t, inTurn)
		require.LessOrEqual(t, inTurn+atOnce, int32(30))
	}
}

func TestACreateOutlastsAHungReplica(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill, suite.Injecting, `{webhook: {timeoutSeconds: 20},
		rules: {second: {group: cluster.x-k8s.io, resource: machinesets, finalizers: [test.io/a], inject: true}}}`)
	require.Len(t, g.MachineSet().GetFinalizers(), 2)
	g.Pods[0].Hang()
	require.Empty(t, g.MachineSet().GetFinalizers())
}

func TestInjectingEverywhereIsLoudAndSparesTheGuardItself(t *testing.T) {
	t.Parallel()
	var rules []string
	for _, resource := range []string{
		"/namespaces", "/secrets", "/configmaps", "/services", "/serviceaccounts", "/pods", "apps/deployments", "apps/replicasets",
		"policy/poddisruptionbudgets", "rbac.authorization.k8s.io/roles", "rbac.authorization.k8s.io/clusterroles", "rbac.authorization.k8s.io/clusterrolebindings",
		"admissionregistration.k8s.io/validatingwebhookconfigurations", "admissionregistration.k8s.io/mutatingwebhookconfigurations",
	} {
		group, name, _ := strings.Cut(resource, "/")
		rules = append(rules, fmt.Sprintf("%s: {group: %q, resource: %[1]s, finalizers: [test.io/a], inject: true}", name, group))
	}
	p := suite.OwnPlane(t) // Every cluster-scoped object gets the finalizer.
	values := "{tls: {source: helm}, rules: {" + strings.Join(rules, ",") + "}}"
	g := suite.InstallOn(t, p, values)
	require.Equal(t, len(rules), strings.Count(g.Notes, "injects into ALL"))
	require.Equal(t, len(rules), strings.Count(g.Start().Stderr(), "injects into ALL"))

	g.Upgrade(values, "commonLabels: {every: object}") // Each of its objects is written, and so admitted.
	template := g.Pods[0].Template
	for name, labels := range map[string]map[string]string{"ours": template.Labels, "theirs": nil} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: name, Labels: labels}, Spec: template.Spec}
		require.NoError(t, p.Create(ctx, pod))
		require.Equal(t, labels == nil, len(pod.Finalizers) > 0)
	}
	g.AwaitMetric(1, suite.Objects, `rule="secrets"`, `state="protected"`) // The harness's own.
	for _, args := range [][]string{
		{"namespace", g.Name},
		{"secrets", "-n", g.Name, "-l", "owner=helm"},
		{"secrets,configmaps,services,serviceaccounts,deployments,pdb,roles,clusterroles,clusterrolebindings,validatingwebhookconfigurations,mutatingwebhookconfigurations", "-A", "-l", "every=object"},
	} {
		out, err := p.Kubectl(append([]string{"get", "-o", "yaml"}, args...)...)
		require.NoError(t, err)
		require.Contains(t, out.Stdout, "uid:")
		require.NotRegexp(t, `(?m)^ {2,4}finalizers:\n +- test.io/a`, out.Stdout)
	}
	for _, r := range g.Audit() {
		require.NotContains(t, r.Name, g.Name)
	}
}
