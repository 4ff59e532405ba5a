package libraries

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/examples/podset"
	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestUpdatingAnUnlistedChildKeepsWhatAWebhookAdded(t *testing.T) {
	t.Parallel()
	g, proxy := suite.Prepare(t, suite.Shared), suite.NewProxy(t)
	owner := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: "owner"}}
	require.NoError(t, suite.Shared.Create(ctx, owner))
	tracker := startTrackerVia(t, proxy.Config, &corev1.ConfigMap{}, owner, ctrl.Options{})
	proxy.Hold("configmaps")
	g.Register("Mutating", suite.ServeWebhook(t, func(admission.Request) admission.Response {
		return admission.PatchResponseFromRaw([]byte(`{}`), []byte(`{"data":{"sidecar":"added"}}`))
	}), `rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]`)
	var lost atomic.Bool
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && lost.Swap(false) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	})
	require.Equal(t, "0 active, 0 unlisted, 0 terminating", counts(t, tracker, owner))

	require.NoError(t, tracker.Create(ctx, owner, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "answered"}}))
	lost.Store(true)
	require.Error(t, tracker.Create(ctx, owner, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "reply-lost"}}))
	view, err := tracker.Observe(ctx, owner)
	require.NoError(t, err)
	require.Len(t, view.Unlisted, 2)
	for _, child := range view.Unlisted {
		child.Labels["updated"] = "yes"
		require.NoError(t, suite.Shared.Update(ctx, child))
		require.Equal(t, "added", child.Data["sidecar"], child.Name)
	}
}

func TestWithoutReceiptsTheTimerServes(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{recheck: 100 * time.Millisecond, more: []expectations.Option{expectations.WithoutReceipts()}})
	pod, _ := r.stalled()
	require.NoError(t, suite.Shared.Delete(ctx, pod))
	r.requireReplaced(pod, "timer")
	require.NotContains(t, fmt.Sprint(r.Requests("")), "/events")
}

// stallMany gives that many sets a pod each, which the controller cannot see.
func (r *rig) stallMany(sets int) {
	r.Hold("pods")
	suite.InParallel(r.t, sets, func(i int) error {
		meta := metav1.ObjectMeta{Namespace: r.namespace, Name: fmt.Sprint("set-", i)}
		return suite.Shared.Create(ctx, &podset.PodSet{ObjectMeta: meta, Spec: podset.Spec{Replicas: 1, Image: "web"}})
	})
	suite.AwaitEqual(r.t, sets, func() int { return len(r.pods()) })
}

// callsSince returns how many of each kind there have been since an earlier count.
func (r *rig) callsSince(before map[string]int) map[string]int {
	since := r.calls()
	for call := range since {
		since[call] -= before[call]
	}
	maps.DeleteFunc(since, func(_ string, count int) bool { return count == 0 })
	return since
}

func TestManyOwnersShareTheirReads(t *testing.T) {
	t.Parallel()
	const sets = 40
	r := newRig(t, rigOptions{recheck: 100 * time.Millisecond})
	r.stallMany(sets)
	awaitCensuses := func(more int) {
		enough := r.calls()["LIST podsets"] + more
		suite.AwaitEqual(t, true, func() bool { return r.calls()["LIST podsets"] >= enough })
	}
	awaitCensuses(2)
	before := r.calls()
	awaitCensuses(3)
	require.NotContains(t, fmt.Sprint(r.callsSince(before)), "GET")

	victim := r.pods()[0]
	require.NoError(t, suite.Shared.Delete(ctx, &victim))
	suite.AwaitEqual(t, 1, func() int { return r.callsSince(before)["POST pods"] })
	require.Equal(t, 1, r.callsSince(before)["GET pods"])

	require.NoError(t, suite.Shared.Delete(ctx, &podset.PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "set-7"}}))
	suite.AwaitEqual(t, sets-1, func() float64 { return r.metric("owners") })
}

// The first minute is the dearest, as the reads have yet to back off.
func BenchmarkReadsOf1000OwnersUnderAStall(b *testing.B) {
	r := newRig(b, rigOptions{recheck: 10 * time.Second})
	r.stallMany(1000)
	time.Sleep(time.Minute)
	reads := 0
	for call, count := range r.calls() {
		if call != "POST pods" {
			reads += count
		}
	}
	suite.Target(b, float64(reads), "reads-by-the-first-minute", 60)
}
