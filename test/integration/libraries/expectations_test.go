package libraries

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/topology-guard/topology-guard/examples/podset"
	"github.com/topology-guard/topology-guard/internal/receipt"
	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// takeover is the one list that a controller makes as it starts.
const takeover = "LIST pods"

// localMetric reads a metric of the controllers in this process.
func localMetric(t testing.TB, name string, labels ...string) float64 {
	t.Helper()
	page := httptest.NewRecorder()
	promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	value, err := plane.SumMetric(page.Body.String(), name, labels...)
	require.NoError(t, err)
	return value
}

// requireReplaced requires that the tracker replaces the pod, by that cue, and that the naive counter does not.
func (r *rig) requireReplaced(pod *corev1.Pod, cue string) {
	r.t.Helper()
	if r.naive != nil {
		r.settle()
		require.Empty(r.t, r.pods(), "the naive counter waits for ever")
		return
	}
	awaitPod(r.t, r.namespace, pod)
	require.Positive(r.t, r.metric("cleared_total", `cue="`+cue+`"`, `kind="Pod"`))
}

func TestAPodIsDeletedBetweenTwoReconciles(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		r, gone, first := newRig(t, o), make(chan struct{}, 10), sync.Once{}
		r.onPods(func(deleted bool) {
			if deleted {
				gone <- struct{}{}
			}
		})
		// The reply to the create is held until the cache has seen the pod come and go.
		deleted := make(chan *corev1.Pod, 1)
		r.Intercept(func(w http.ResponseWriter, req *http.Request, forward http.Handler) {
			if req.Method != http.MethodPost {
				forward.ServeHTTP(w, req)
				return
			}
			reply := httptest.NewRecorder()
			forward.ServeHTTP(reply, req)
			first.Do(func() {
				pod := &r.pods()[0]
				_ = suite.Shared.Delete(ctx, pod)
				<-gone
				deleted <- pod
			})
			maps.Copy(w.Header(), reply.Header())
			w.WriteHeader(reply.Code)
			_, _ = reply.Body.WriteTo(w)
		})
		r.createSet(1)
		r.requireReplaced(<-deleted, "cache")
	})
}

func TestAReceiptReplacesAPodUnderAStalledWatch(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		o.namespace = suite.Install(t).Name
		r := newRig(t, o)
		pod, resume := r.stalled()
		require.NoError(t, suite.Shared.Delete(ctx, pod))
		r.requireReplaced(pod, "receipt")
		if o.naive { // Even if it did take the hint...
			r.naive.forget()
			r.settle()
		}
		replacement := awaitPod(t, r.namespace, pod)

		// The watch replays one event at a time, with a reconcile after each.
		next, seen := make(chan struct{}, 1), atomic.Int64{}
		defer close(next)
		r.onPods(func(bool) { seen.Add(1) })
		r.Rewrite(func(resource string, event []byte) []byte {
			if resource == "pods" && !strings.HasPrefix(string(event), `{"type":"BOOKMARK"`) {
				<-next
			}
			return event
		})
		resume()
		for step := int64(1); r.mgr.GetCache().Get(ctx, client.ObjectKeyFromObject(replacement), &corev1.Pod{}) != nil; step++ {
			next <- struct{}{}
			suite.AwaitEqual(t, step, seen.Load)
			r.settle()
		}
		if o.naive {
			require.Positive(t, r.requests("DELETE", ""), "...the late ADDED event would make it scale down")
			return
		}
		require.Equal(t, map[string]int{takeover: 1, "POST pods": 2, "GET pods": 1}, r.calls())
		require.Equal(t, replacement.UID, awaitPod(t, r.namespace).UID)
	})
}

func TestTheTimerCoversADeadServiceAndAnEviction(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		g := suite.Install(t)
		o.namespace = g.Name
		o.recheck = 200 * time.Millisecond
		r := newRig(t, o)
		pod, _ := r.stalled()
		require.NoError(t, suite.Shared.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{}))
		r.requireReplaced(pod, "timer")
		require.Zero(t, g.Metric(suite.Calls), "an eviction skips delete admission")

		g.Pods[0].Crash()
		if o.naive {
			r.naive.forget()
			r.settle()
		}
		pod = awaitPod(t, r.namespace, pod)
		require.NoError(t, suite.Shared.Delete(ctx, pod))
		r.requireReplaced(pod, "timer")
	})
}

func TestTimeAloneClearsNothing(t *testing.T) {
	eachInformer(t, func(t *testing.T, o rigOptions) {
		o.recheck = 20 * time.Millisecond
		r := newRig(t, o)
		r.stalled()
		suite.AwaitEqual(t, true, func() bool { return r.requests("GET", "/") > 50 })
		require.Len(t, r.pods(), 1)
		require.Positive(t, r.metric("pending"))
		require.Greater(t, r.metric("oldest_pending_seconds"), 0.5)
	})
}

func TestFalseAlarmsClearNothing(t *testing.T) {
	eachInformer(t, func(t *testing.T, o rigOptions) {
		g := suite.Install(t)
		o.namespace = g.Name
		r := newRig(t, o)
		pod, _ := r.stalled()
		require.NoError(t, suite.Shared.Delete(ctx, pod, client.DryRunAll))
		g.RefuseDeletes()
		require.ErrorContains(t, suite.Shared.Delete(ctx, pod), "refused")
		require.Empty(t, g.Receipts())

		require.NoError(t, suite.Shared.Create(ctx, receipt.New(pod.OwnerReferences[0], corev1.ObjectReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})))
		suite.AwaitEqual(t, 1, func() int { return r.requests("GET", "/") })
		r.settle()
		require.Equal(t, map[string]int{takeover: 1, "POST pods": 1, "GET pods": 1}, r.calls())
	})
}

func TestExactlyTheDeletedPodsAreReplaced(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		o.namespace = suite.Install(t).Name
		r := newRig(t, o)
		r.Hold("pods")
		r.createSet(4)
		r.settle()
		pods := r.pods()
		require.Len(t, pods, 4)

		require.NoError(t, suite.Shared.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(r.namespace), client.MatchingFields{"metadata.name": pods[0].Name}))
		// A pod that has a node is deleted gracefully.
		require.NoError(t, suite.Shared.SubResource("binding").Create(ctx, &pods[1], &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pods[1].Name}, Target: corev1.ObjectReference{Name: "node"},
		}))
		require.NoError(t, suite.Shared.Delete(ctx, &pods[1]))
		require.NoError(t, suite.Shared.Delete(ctx, &pods[2]))
		require.NoError(t, suite.Shared.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: pods[2].Name}, Spec: pods[2].Spec}))

		want := map[bool]int{true: 4, false: 7}[o.naive]
		suite.AwaitEqual(t, want, func() int { return r.requests("POST", "") })
		r.settle()
		require.Equal(t, want, r.requests("POST", ""))
		require.Zero(t, r.requests("GET", "/"+pods[3].Name))
	})
}

func TestAnOwnerThatIsMadeAgainInheritsNothing(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		o.recheck = 100 * time.Millisecond
		r := newRig(t, o)
		r.stalled()
		set := &podset.PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "set"}}
		require.NoError(t, suite.Shared.Delete(ctx, set))
		r.createSet(1)
		r.settle()
		if o.naive {
			require.Len(t, r.pods(), 1, "the new owner waits for the old one's pod")
			return
		}
		require.Len(t, r.pods(), 2, "one of each owner, as no garbage collector runs")
		held := func() float64 { return r.metric("owners") }
		suite.AwaitEqual(t, 1, held)
		require.NoError(t, suite.Shared.Delete(ctx, set))
		suite.AwaitEqual(t, 0, held)
		require.Zero(t, r.metric("pending"))
	})
}

func TestALostReplyCausesNoDuplicate(t *testing.T) {
	both(t, func(t *testing.T, o rigOptions) {
		o.recheck = 50 * time.Millisecond
		r, lost := newRig(t, o), atomic.Bool{}
		r.Intercept(func(w http.ResponseWriter, req *http.Request, forward http.Handler) {
			if req.Method == http.MethodPost && !lost.Swap(true) {
				forward.ServeHTTP(httptest.NewRecorder(), req)
				panic(http.ErrAbortHandler)
			}
			forward.ServeHTTP(w, req)
		})
		r.Hold("pods")
		r.createSet(1)
		if o.naive {
			suite.AwaitEqual(t, 2, func() int { return len(r.pods()) })
			return
		}
		suite.AwaitEqual(t, true, func() bool { return r.requests("GET", "/") > 3 })
		require.Len(t, r.pods(), 1)
	})
}

func TestAChildOutsideTheCacheIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{manager: ctrl.Options{Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
		&corev1.Pod{}: {Label: labels.SelectorFromSet(labels.Set{"cached": "yes"})},
	}}}})
	set := r.createSet(1)
	pod := awaitPod(t, r.namespace)
	other := podset.NewPod(set) // It moves the cache's version on.
	other.Labels = map[string]string{"cached": "yes"}
	require.NoError(t, suite.Shared.Create(ctx, other))
	suite.AwaitEqual(t, true, func() bool { r.settle(); return errors.Is(*r.lastError.Load(), expectations.ErrNotListed) })
	require.Equal(t, 1, r.requests("POST", ""))

	require.NoError(t, suite.Shared.Patch(ctx, pod, suite.Merge(`{"metadata":{"labels":{"cached":"yes"}}}`)))
	suite.AwaitEqual(t, true, func() bool { r.settle(); return *r.lastError.Load() == nil })
}

func TestAHealthyControllerMakesNoExtraRequest(t *testing.T) {
	t.Parallel()
	namespace := suite.NewNamespace(t)
	r := newRig(t, rigOptions{namespace: namespace, manager: ctrl.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}}})
	set := r.createSet(20)
	suite.AwaitEqual(t, 20, func() int { return len(r.pods()) })
	require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"spec":{"replicas":5}}`)))
	suite.AwaitEqual(t, 5, func() int { return len(r.pods()) })
	r.settle()
	require.Equal(t, map[string]int{takeover: 1, "POST pods": 20, "DELETE pods": 15}, r.calls())
}

func TestUnstructuredChildrenUnderConcurrentCalls(t *testing.T) {
	t.Parallel()
	namespace, child := suite.NewNamespace(t), plane.Object("{apiVersion: v1, kind: ConfigMap}")
	tracker := startTracker(t, child, &corev1.Namespace{}, ctrl.Options{})
	owner := &corev1.Namespace{} // cluster-scoped
	require.NoError(t, suite.Shared.Get(ctx, client.ObjectKey{Name: namespace}, owner))

	var begun, done atomic.Int64
	suite.InParallel(t, 200, func(int) error {
		obj := child.DeepCopy()
		obj.SetNamespace(namespace)
		obj.SetGenerateName("child-")
		begun.Add(1)
		if err := tracker.Create(ctx, owner, obj); err != nil {
			return err
		}
		least := done.Add(1)
		view, err := tracker.Observe(ctx, owner)
		if have, most := int64(len(view.Active)+view.Pending), begun.Load(); err == nil && (have < least || have > most) {
			return fmt.Errorf("it counts %d, and there are between %d and %d", have, least, most)
		}
		return err
	})
}

// It is not parallel, as the example watches every namespace.
func TestTheExampleProgram(t *testing.T) {
	program, err := plane.Build("./examples/podset/cmd")
	require.NoError(t, err)
	kubeconfig, err := suite.Shared.WriteKubeconfig(suite.Shared.As("podset-controller"))
	require.NoError(t, err)
	process, err := suite.Shared.Spawn([]string{"KUBECONFIG=" + kubeconfig}, program)
	require.NoError(t, err)
	defer process.Kill()

	set := &podset.PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: suite.NewNamespace(t), Name: "web"}, Spec: podset.Spec{Replicas: 3, Image: "web"}}
	require.NoError(t, suite.Shared.Create(ctx, set))
	suite.AwaitEqual(t, 3, func() int { return len(podsIn(t, set.Namespace)) })
	require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"spec":{"replicas":1}}`)))
	pod := awaitPod(t, set.Namespace)
	require.NoError(t, suite.Shared.Delete(ctx, pod))
	awaitPod(t, set.Namespace, pod)
}
