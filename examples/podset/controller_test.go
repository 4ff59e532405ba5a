package podset

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/topology-guard/topology-guard/pkg/expectations"
)

// start returns a way to set the replicas, reconcile, and get the pods' names by index.
func start(t *testing.T, cache interceptor.Funcs) (c client.WithWatch, scale func(replicas int) map[string][]string) {
	scheme, set := runtime.NewScheme(), &PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	require.NoError(t, AddToScheme(scheme))

	c = fake.NewClientBuilder().WithScheme(scheme).WithObjects(set).Build()
	pods, err := expectations.NewForTest(interceptor.NewClient(c, cache), &corev1.Pod{})
	r := &reconciler{sets: c, pods: pods}

	require.NoError(t, err)
	return c, func(replicas int) map[string][]string {
		set.Spec.Replicas = replicas
		require.NoError(t, c.Update(t.Context(), set))
		_, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(set)})
		require.NoError(t, err)
		list, names := &corev1.PodList{}, map[string][]string{}
		require.NoError(t, c.List(t.Context(), list))
		for _, pod := range list.Items {
			names[pod.Labels[IndexLabel]] = append(names[pod.Labels[IndexLabel]], pod.Name)
		}
		return names
	}
}

func TestItFillsAGapAndScalesDownFromTheTop(t *testing.T) {
	c, scale := start(t, interceptor.Funcs{})
	first := scale(3)
	require.Len(t, first, 3)
	require.NoError(t, c.Delete(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: first["1"][0]}}))
	second := scale(3)
	require.Len(t, second["1"], 1)
	require.NotEqual(t, first["1"], second["1"])
	require.Equal(t, map[string][]string{"0": first["0"]}, scale(1))
}

func TestNoIndexIsGivenTwiceWhileTheCacheShowsNothing(t *testing.T) {
	_, scale := start(t, interceptor.Funcs{List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return nil }})
	first, second := scale(1), scale(2)
	require.Equal(t, first["0"], second["0"])
	require.Len(t, second["1"], 1)
	require.Equal(t, first, scale(1))
}
