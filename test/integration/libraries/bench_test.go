package libraries

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/test/suite"
)

// From sending the delete to seeing the replacement, with the timer out of the picture.
func BenchmarkDeleteToReplacementUnderAStalledWatch(b *testing.B) {
	r := newRig(b, rigOptions{namespace: suite.Install(b).Name})
	pod, _ := r.stalled()
	var times []time.Duration
	for range 50 {
		times = append(times, suite.Timed(func() {
			require.NoError(b, suite.Shared.Delete(ctx, pod))
			pod = awaitPod(b, r.namespace, pod)
		}))
	}
	suite.Target(b, suite.Median(times)*1e3, "ms", 500)
}

func BenchmarkHealthyTrackerRequests(b *testing.B) {
	r := newRig(b, rigOptions{recheck: 10 * time.Second})
	r.createSet(200)
	suite.AwaitEqual(b, 200, func() int { return len(r.pods()) })
	r.settle()
	require.Equal(b, map[string]int{takeover: 1, "POST pods": 200}, r.calls())
	suite.Figure(b, 1, "extra-requests")
}

// Each other owner has a child in the same namespace of a real cache, and an open expectation.
func BenchmarkObserveAmongOtherOwners(b *testing.B) {
	var observe []func()
	for _, others := range []int{1000, 10000} {
		namespace := suite.NewNamespace(b)
		tracker := startTracker(b, &corev1.ConfigMap{}, &corev1.Secret{}, ctrl.Options{Cache: cache.Options{
			DefaultFieldSelector: fields.OneTermEqualSelector("metadata.namespace", namespace),
		}})
		owner := func(i int) *corev1.Secret {
			return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i))}}
		}
		suite.InParallel(b, others+5, func(i int) error { // Owner 0 gets five.
			return tracker.Create(ctx, owner(max(0, i-4)), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: suite.Unique("child")}})
		})
		active := func() int {
			view, err := tracker.Observe(ctx, owner(0))
			require.NoError(b, err)
			return len(view.Active)
		}
		suite.AwaitEqual(b, 5, active)
		observe = append(observe, func() { active() })
	}
	var times [2][]time.Duration
	for range 20000 {
		for i := range observe {
			times[i] = append(times[i], suite.Timed(observe[i]))
		}
	}
	suite.Figure(b, suite.Median(times[0])*1e6, "µs-among-1000")
	suite.Target(b, suite.Median(times[1])*1e6, "µs-among-10000", suite.Median(times[0])*1e6*1.1)
}

// instant is an API server that takes no time and a cache that shows nothing, so that only the tracker's own work is left.
type instant struct{ client.Client }

func (instant) Create(context.Context, client.Object, ...client.CreateOption) error { return nil }
func (instant) Delete(context.Context, client.Object, ...client.DeleteOption) error { return nil }
func (instant) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }
func (instant) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return apierrors.NewNotFound(corev1.Resource("configmaps"), "")
}

// liveAndDie creates and deletes the children of one owner, and then has an Observe clear them all.
func liveAndDie(b *testing.B, count int) {
	tracker, err := expectations.NewForTest(instant{suite.Shared}, &corev1.ConfigMap{})
	require.NoError(b, err)
	owner := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "owner", UID: "owner"}}
	children := make([]*corev1.ConfigMap, count)
	for n := range children {
		children[n] = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "child-"}}
		err = cmp.Or(err, tracker.Create(ctx, owner, children[n]))
	}
	for _, child := range children {
		err = cmp.Or(err, tracker.Delete(ctx, owner, child))
	}
	_, last := tracker.Observe(ctx, owner)
	require.NoError(b, cmp.Or(err, last))
}

// The smaller run is repeated ten times, so that both touch as much fresh memory. Once only, it would fit in pages that are
// mapped already, and the ratio would be the kernel's.
func BenchmarkChildrenOfOneOwner(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var times [2][]time.Duration
	for range 15 {
		for i, repeats := range []int{10, 1} {
			runtime.GC()
			total := suite.Timed(func() {
				for range repeats {
					liveAndDie(b, 20000/repeats)
				}
			})
			times[i] = append(times[i], total/time.Duration(repeats))
		}
	}
	suite.Figure(b, suite.Median(times[0])*1e3, "ms-for-2000")
	suite.Target(b, suite.Median(times[1])/suite.Median(times[0]), "x-for-20000", 12)
}
