package libraries

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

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
	calls := func() int { return len(r.Requests("")) - len(r.Requests("WATCH")) }
	before := calls()
	r.createSet(200)
	suite.AwaitEqual(b, 200, func() int { return len(r.pods()) })
	r.settle()
	suite.Target(b, float64(calls()-before-200), "extra-requests", 0)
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
