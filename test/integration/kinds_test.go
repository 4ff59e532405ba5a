package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/test/plane"
)

func TestRulesForAnyKind(t *testing.T) {
	t.Parallel()
	g := install(t, `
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
	newPod := func(finalizers ...string) *corev1.Pod {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: unique("pod"), Finalizers: finalizers},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}},
		}
		require.NoError(t, shared.Create(ctx, pod))
		return pod
	}

	t.Run("a built-in kind's status is covered", func(t *testing.T) {
		pod := newPod()
		require.NoError(t, shared.Status().Patch(ctx, pod, strip))
		require.Equal(t, []string{"test.io/a", "test.io/b"}, g.stored(pod))
		require.NoError(t, shared.Delete(ctx, pod))
		require.ErrorContains(t, shared.Status().Patch(ctx, pod, strip), "denied")
	})

	t.Run("any denial wins, and each rule has its own releasers", func(t *testing.T) {
		pod := newPod("test.io/strict")
		require.ErrorContains(t, shared.Patch(ctx, pod, strip), `rule "pods-strict"`)
		require.ErrorContains(t, as(t, plane.Manager, "system:masters").Patch(ctx, pod, strip), `rule "pods-strict"`)
		require.NoError(t, as(t, "pod-owner", "system:masters").Patch(ctx, pod, strip))
		require.Equal(t, []string{"test.io/a", "test.io/b"}, g.stored(pod))
	})

	t.Run("a cluster-scoped kind", func(t *testing.T) {
		role := plane.Object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "it's:$odd", labels: {kinds-test: "true"}}}`)
		require.NoError(t, shared.Create(ctx, role))
		require.NoError(t, shared.Patch(ctx, role, strip))
		require.Equal(t, []string{"test.io/a"}, g.stored(role))
		require.NoError(t, shared.Delete(ctx, role))
		g.runFromDenial(shared.Patch(ctx, role, strip), "topology-guard release")
		require.Equal(t, []string{"injected missing", "restored drop", "denied terminating", "released stated-reason"}, g.decisions(role))
	})

	t.Run("a Namespace is judged by its own labels, and its finalize is covered", func(t *testing.T) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: g.Name}}
		awaitEqual(t, 1, func() int { return len(g.stored(namespace)) }) // by backfill
		namespace.Finalizers = nil
		require.NoError(t, shared.SubResource("finalize").Update(ctx, namespace))
		require.Equal(t, []string{"backfilled missing", "restored drop"}, g.decisions(namespace))
		require.Empty(t, g.stored(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}))
	})
}

// It is not parallel, as it needs the processor to itself under the race detector.
func TestAnObjectThatEscapingMakesA12MBReview(t *testing.T) {
	g := install(t, "webhook: {timeoutSeconds: 30}", noBackfill, "rules: {maps: {resource: configmaps, finalizers: [test.io/a]}}")
	big := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: "big", Finalizers: []string{"test.io/a"}},
		Data:       map[string]string{"text": strings.Repeat("<", 1_000_000)},
	}
	require.NoError(t, shared.Create(ctx, big))
	require.NoError(t, shared.Patch(ctx, big, strip))
	require.Equal(t, []string{"test.io/a"}, g.stored(big))
}
