package admission

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestRulesForAnyKind(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, `
rules:
  pods: {resource: pods, finalizers: [test.io/a, test.io/b], inject: true}
  pods-strict: {resource: pods, finalizers: [test.io/strict], mode: deny, releasers: [pod-owner]}
  roles:
    group: rbac.authorization.k8s.io
    resource: clusterroles
    selector: {matchLabels: {kinds-test: "true"}}
    finalizers: [test.io/a]
    inject: true
  spaces: {resource: namespaces, finalizers: [test.io/a], inject: true}
`)
	podIn := func(namespace string, finalizers ...string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: suite.Unique("pod"), Finalizers: finalizers},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}},
		}
	}
	newPod := func(finalizers ...string) *corev1.Pod {
		pod := podIn(g.Name, finalizers...)
		require.NoError(t, suite.Shared.Create(ctx, pod))
		return pod
	}

	t.Run("a built-in kind's status is covered", func(t *testing.T) {
		pod := newPod()
		require.NoError(t, suite.Shared.Status().Patch(ctx, pod, suite.Strip))
		require.Equal(t, []string{"test.io/a", "test.io/b"}, g.Stored(pod))
		require.NoError(t, suite.Shared.Delete(ctx, pod))
		require.ErrorContains(t, suite.Shared.Status().Patch(ctx, pod, suite.Strip), "denied")
	})

	t.Run("any denial wins, and each rule has its own releasers", func(t *testing.T) {
		pod := newPod("test.io/strict")
		require.ErrorContains(t, suite.Shared.Patch(ctx, pod, suite.Strip), `rule "pods-strict"`)
		require.ErrorContains(t, suite.As(t, plane.Manager, "system:masters").Patch(ctx, pod, suite.Strip), `rule "pods-strict"`)
		require.NoError(t, suite.As(t, "pod-owner", "system:masters").Patch(ctx, pod, suite.Strip))
		require.Equal(t, []string{"test.io/a", "test.io/b"}, g.Stored(pod))
	})

	t.Run("a cluster-scoped kind", func(t *testing.T) {
		role := plane.Object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "it's:$odd", labels: {kinds-test: "true"}}}`)
		require.NoError(t, suite.Shared.Create(ctx, role))
		require.NoError(t, suite.Shared.Patch(ctx, role, suite.Strip))
		require.Equal(t, []string{"test.io/a"}, g.Stored(role))
		require.NoError(t, suite.Shared.Delete(ctx, role))
		g.RunFromDenial(suite.Shared.Patch(ctx, role, suite.Strip), "topology-guard release")
		require.Equal(t, []string{"injected missing", "restored drop", "denied terminating", "released stated-reason"}, g.Decisions(role))
	})

	t.Run("a Namespace is judged by its own labels, and its finalize is covered", func(t *testing.T) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: suite.NewNamespace(t)}}
		require.Empty(t, g.Stored(namespace))
		require.NoError(t, suite.Shared.Patch(ctx, namespace, suite.Merge(`{"metadata":{"labels":{"guard":"`+g.Name+`"}}}`)))
		// For a subresource, as for a pod, the API server takes the labels from its cache, which may be behind.
		suite.AwaitEqual(t, true, func() bool {
			pod := podIn(namespace.Name)
			return suite.Shared.Create(ctx, pod, client.DryRunAll) == nil && len(pod.Finalizers) > 0
		})
		namespace.Finalizers = nil
		require.NoError(t, suite.Shared.SubResource("finalize").Update(ctx, namespace))
		require.Equal(t, []string{"test.io/a"}, g.Stored(namespace))
		require.Equal(t, []string{"injected missing", "restored drop"}, g.Decisions(namespace))
		require.Empty(t, g.Stored(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}))
	})
}

// It is not parallel, as it needs the processor to itself under the race detector.
func TestAnObjectThatEscapingMakesA12MBReview(t *testing.T) {
	g := suite.Install(t, "webhook: {timeoutSeconds: 30}", suite.NoBackfill, "rules: {maps: {resource: configmaps, finalizers: [test.io/a]}}")
	big := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: "big", Finalizers: []string{"test.io/a"}},
		Data:       map[string]string{"text": strings.Repeat("<", 1_000_000)},
	}
	require.NoError(t, suite.Shared.Create(ctx, big))
	require.NoError(t, suite.Shared.Patch(ctx, big, suite.Strip))
	require.Equal(t, []string{"test.io/a"}, g.Stored(big))
}
