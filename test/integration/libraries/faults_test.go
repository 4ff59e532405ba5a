package libraries

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/examples/podset"
	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// inOwnNamespace gives the rig a cache that hides its version.
func inOwnNamespace(t *testing.T, o *rigOptions) {
	o.namespace = suite.NewNamespace(t)
	o.manager.Cache.DefaultNamespaces = map[string]cache.Config{o.namespace: {}}
}

func TestAStandbyWhoseWatchIsStalledTakesOver(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		standby := newRig(t, o) // It has observed nothing, as there is no set.
		standby.Hold("pods")
		elect := standby.Hold("podsets")
		t.Run("the leader", func(t *testing.T) {
			leader := newRig(t, rigOptions{namespace: standby.namespace})
			leader.createSet(5)
			suite.AwaitEqual(t, 5, func() int { return len(leader.pods()) })
		})
		elect()
		suite.Await(t, func() error {
			return standby.mgr.GetCache().Get(ctx, client.ObjectKey{Namespace: standby.namespace, Name: "set"}, &podset.PodSet{})
		})
		if standby.settle(); o.naive {
			require.Len(t, standby.pods(), 10)
			return
		}
		require.Equal(t, map[string]int{takeover: 1, "LIST podsets": 1, "GET pods": 5}, standby.calls())
	})
}

func TestACachedPodIsDeletedInAStall(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		o.namespace = suite.Install(t).Name
		r := newRig(t, o)
		r.createSet(1)
		pod := awaitPod(t, r.namespace)
		suite.Await(t, func() error { return r.mgr.GetCache().Get(ctx, client.ObjectKeyFromObject(pod), &corev1.Pod{}) })
		r.settle()
		r.Hold("pods")
		require.NoError(t, suite.Shared.Delete(ctx, pod))
		if o.naive {
			r.requireReplaced(pod, "")
			return
		}
		awaitPod(t, r.namespace, pod)
		require.Equal(t, map[string]int{takeover: 1, "POST pods": 2, "GET pods": 1}, r.calls())
	})
}

func TestNothingIsLeftAfterAScaleToZero(t *testing.T) {
	eachInformer(t, func(t *testing.T, o rigOptions) {
		inOwnNamespace(t, &o)
		r := newRig(t, o)
		set := r.createSet(5)
		for _, replicas := range []int{5, 0} {
			require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))))
			suite.AwaitEqual(t, replicas, func() int { return len(r.pods()) })
			suite.AwaitEqual(t, 0, func() float64 { return r.metric("owners") }) // With no ledger there is no timer.
		}
		require.Equal(t, map[string]int{takeover: 1, "POST pods": 5, "DELETE pods": 5}, r.calls())
	})
}

func TestManyPendingPodsAreCheckedByOneList(t *testing.T) {
	eachInformer(t, func(t *testing.T, o rigOptions) {
		o.recheck = 50 * time.Millisecond
		r := newRig(t, o)
		r.Hold("pods")
		r.createSet(40)
		suite.AwaitEqual(t, true, func() bool { return r.calls()["LIST pods"] > 2 })
		gets := r.calls()["GET pods"]
		require.NoError(t, suite.Shared.Delete(ctx, &r.pods()[0]))
		suite.AwaitEqual(t, 41, func() int { return r.calls()["POST pods"] })
		require.Equal(t, gets, r.calls()["GET pods"])
	})
}

func TestAPodFailsUnseenByACacheThatLeavesFailedPodsOut(t *testing.T) {
	eachInformer(t, func(t *testing.T, o rigOptions) {
		inOwnNamespace(t, &o)
		o.manager.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Pod{}: {Field: fields.OneTermNotEqualSelector("status.phase", "Failed")}}
		o.recheck = 100 * time.Millisecond
		r := newRig(t, o)
		pod, resume := r.stalled()
		require.NoError(t, suite.Shared.Status().Patch(ctx, pod, suite.Merge(`{"status":{"phase":"Failed"}}`)))
		r.Rewrite(func(_ string, event []byte) []byte { // No reconcile falls between its coming and its going.
			if bytes.Contains(event, []byte(pod.UID)) {
				return nil
			}
			return event
		})
		resume()
		require.NoError(t, suite.Shared.Create(ctx, podset.NewPod(&podset.PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "other"}, Spec: podset.Spec{Image: "web"}})))
		suite.AwaitEqual(t, 3, func() int { return len(r.pods()) })
		r.settle()
		require.NoError(t, *r.lastError.Load())
		require.Equal(t, 2, r.calls()["POST pods"])
	})
}

// byHand is a tracker of ConfigMaps whose watch is stalled, and an owner for them.
func byHand[T client.Object](t *testing.T, child T) (g *suite.Guard, tracker *expectations.Tracker[T], owner *corev1.Secret, resume func()) {
	t.Parallel()
	g, proxy := suite.Prepare(t, suite.Shared), suite.NewProxy(t)
	owner = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: "owner"}}
	require.NoError(t, suite.Shared.Create(ctx, owner))
	tracker = startTrackerVia(t, proxy.Config, child, owner, ctrl.Options{})
	return g, tracker, owner, proxy.Hold("configmaps")
}

func counts[T client.Object](t *testing.T, tracker *expectations.Tracker[T], owner client.Object, opts ...client.ListOption) string {
	t.Helper()
	view, err := tracker.Observe(ctx, owner, opts...)
	require.NoError(t, err)
	require.Len(t, view.Unlisted, view.Pending)
	return fmt.Sprintf("%d active, %d unlisted, %d terminating", len(view.Active), view.Pending, len(view.Terminating))
}

func TestGroupsExpectAndTerminating(t *testing.T) {
	_, tracker, owner, resume := byHand(t, &corev1.ConfigMap{})
	made := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "a-", Labels: map[string]string{"group": "a"}, Finalizers: []string{"test.io/slow"}},
		Data:       map[string]string{"index": "7"},
	}
	require.NoError(t, tracker.Create(ctx, owner, made))
	applied := made.DeepCopy()
	applied.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
	applied.ObjectMeta = metav1.ObjectMeta{Namespace: owner.Namespace, Name: "b", Labels: map[string]string{"group": "b"}, OwnerReferences: made.OwnerReferences}
	manifest, err := json.Marshal(applied)
	require.NoError(t, err)
	require.NoError(t, suite.Shared.Patch(ctx, applied, client.RawPatch(types.ApplyPatchType, manifest), client.FieldOwner("test")))
	require.NoError(t, tracker.Expect(owner, applied))

	a, b := client.MatchingLabels{"group": "a"}, client.MatchingLabels{"group": "b"}
	view, err := tracker.Observe(ctx, owner, a)
	require.NoError(t, err)
	require.Len(t, view.Unlisted, 1)
	require.Equal(t, made.Data, view.Unlisted[0].Data)
	require.NoError(t, tracker.Delete(ctx, owner, view.Unlisted[0]))
	require.Equal(t, "0 active, 0 unlisted, 1 terminating", counts(t, tracker, owner, a))
	require.Equal(t, "0 active, 1 unlisted, 0 terminating", counts(t, tracker, owner, b))

	resume()
	suite.AwaitEqual(t, "1 active, 0 unlisted, 1 terminating", func() string {
		require.Equal(t, "0 active, 0 unlisted, 1 terminating", counts(t, tracker, owner, a), "it is never in no field")
		return counts(t, tracker, owner)
	})
	require.NoError(t, suite.Shared.Patch(ctx, made, suite.Strip))
	suite.AwaitEqual(t, "1 active, 0 unlisted, 0 terminating", func() string { return counts(t, tracker, owner) })
}

func TestACreateThatNeverReachedStorageIsSettledAtOnce(t *testing.T) {
	g, tracker, owner, _ := byHand(t, &corev1.ConfigMap{})
	child := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "child-"}}
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, tracker.Create(cancelled, owner, child()), context.Canceled)
	require.Equal(t, "0 active, 0 unlisted, 0 terminating", counts(t, tracker, owner))

	g.Register("Validating", "{url: 'https://"+plane.FreeAddress()+"'}", `rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]`)
	first, second := child(), child()
	require.ErrorContains(t, tracker.Create(ctx, owner, first), "failed calling webhook")
	require.Equal(t, "0 active, 0 unlisted, 0 terminating", counts(t, tracker, owner))
	require.Error(t, tracker.Create(ctx, owner, second))
	require.Equal(t, first.Name, second.Name, "so the two cannot both be stored")
}

func TestMetadataOnlyChildren(t *testing.T) {
	child := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	_, tracker, owner, resume := byHand(t, child.DeepCopy())
	child.GenerateName = "child-"
	require.NoError(t, tracker.Create(ctx, owner, child))
	require.Equal(t, "0 active, 1 unlisted, 0 terminating", counts(t, tracker, owner))
	resume()
	suite.AwaitEqual(t, "1 active, 0 unlisted, 0 terminating", func() string { return counts(t, tracker, owner) })
	view, err := tracker.Observe(ctx, owner)
	require.NoError(t, errors.Join(err, tracker.Delete(ctx, owner, view.Active[0])))
	suite.AwaitEqual(t, "0 active, 0 unlisted, 0 terminating", func() string { return counts(t, tracker, owner) })
}

func TestAClusterScopedChildOfANamespacedOwnerIsRefused(t *testing.T) {
	_, tracker, owner, _ := byHand(t, &rbacv1.ClusterRole{})
	require.ErrorContains(t, tracker.Create(ctx, owner, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "child"}}), "ClusterRole is cluster-scoped")
	_, err := tracker.Observe(ctx, owner)
	require.ErrorContains(t, err, "ClusterRole is cluster-scoped")
}
