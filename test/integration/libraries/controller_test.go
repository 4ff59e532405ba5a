package libraries

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/topology-guard/topology-guard/examples/podset"
	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// counter is a way to keep count of children. The tracker is one.
type counter interface {
	Observe(context.Context, client.Object, ...client.ListOption) (expectations.View[*corev1.Pod], error)
	Create(context.Context, client.Object, *corev1.Pod, ...client.CreateOption) error
	Delete(context.Context, client.Object, *corev1.Pod, ...client.DeleteOption) error
}

// naive is the usual counter: a plain set of expected UIDs, by the owner's name.
type naive struct {
	client client.Client
	mu     sync.Mutex
	uids   sets.Set[types.UID]
}

func (n *naive) Observe(ctx context.Context, owner client.Object, _ ...client.ListOption) (view expectations.View[*corev1.Pod], err error) {
	pods := &corev1.PodList{}
	if err := n.client.List(ctx, pods); err != nil {
		return view, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, pod := range pods.Items {
		if n.uids.Delete(pod.UID); pod.DeletionTimestamp == nil && metav1.IsControlledBy(&pod, owner) {
			view.Active = append(view.Active, &pod)
		}
	}
	view.Pending = n.uids.Len()
	return view, nil
}

func (n *naive) Create(ctx context.Context, owner client.Object, pod *corev1.Pod, _ ...client.CreateOption) error {
	if err := controllerutil.SetControllerReference(owner, pod, n.client.Scheme()); err != nil {
		return err
	}
	if err := n.client.Create(ctx, pod); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.uids.Insert(pod.UID)
	return nil
}

func (n *naive) Delete(ctx context.Context, _ client.Object, pod *corev1.Pod, _ ...client.DeleteOption) error {
	return client.IgnoreNotFound(n.client.Delete(ctx, pod))
}

// forget plays a naive counter that has taken a hint.
func (n *naive) forget() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.uids)
}

// rig runs a controller for the PodSet "set" in one namespace, behind a proxy and with the example's RBAC.
type rig struct {
	*plane.Proxy
	t         testing.TB
	namespace string
	naive     *naive // nil when it uses the tracker
	mgr       ctrl.Manager
	registry  *prometheus.Registry

	waiting           atomic.Bool
	wake              atomic.Pointer[func()]
	started, finished atomic.Int64
	lastError         atomic.Pointer[error]
}

type rigOptions struct {
	naive bool
	// plainInformer is client-go's own, in place of the monotonic one.
	plainInformer bool
	namespace     string
	recheck       time.Duration // an hour, and so never, by default
	manager       ctrl.Options
	more          []expectations.Option
	// standby has it fill its cache and do nothing, for as long as the rig is waiting.
	standby bool
}

func newRig(t testing.TB, o rigOptions) *rig {
	t.Helper()
	r := &rig{Proxy: suite.NewProxy(t), t: t, namespace: o.namespace, registry: prometheus.NewRegistry()}
	if r.namespace == "" {
		r.namespace = suite.NewNamespace(t)
	}
	r.waiting.Store(o.standby)
	r.Config.Impersonate.UserName = "podset-controller"
	if o.manager.Cache.DefaultNamespaces == nil { // A field selector, unlike a namespace, leaves the cache its store.
		o.manager.Cache.DefaultFieldSelector = fields.OneTermEqualSelector("metadata.namespace", r.namespace)
	}
	if o.plainInformer {
		o.manager.Cache.NewInformer = toolscache.NewSharedIndexInformer
	}
	stop, err := plane.StartManager(r.Config, o.manager, func(mgr ctrl.Manager) error {
		r.mgr = mgr
		builder := ctrl.NewControllerManagedBy(mgr).For(&podset.PodSet{}).Owns(&corev1.Pod{}).WatchesRawSource(r.waker())
		if o.naive {
			r.naive = &naive{client: mgr.GetClient(), uids: sets.New[types.UID]()}
			return builder.Complete(r.reconciler(r.naive))
		}
		tracker, err := expectations.New(mgr, &corev1.Pod{}, append(o.more, expectations.WithRecheck(cmp.Or(o.recheck, time.Hour)),
			expectations.WithNamespaces(r.namespace), expectations.WithRegistry(r.registry))...)
		if err != nil {
			return err
		}
		return builder.WatchesRawSource(tracker.Receipts(&podset.PodSet{})).Complete(r.reconciler(tracker))
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, stop()) })
	r.settle()
	return r
}

func (r *rig) waker() source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		r.wake.Store(new(func() { queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Namespace: r.namespace, Name: "set"}}) }))
		return nil
	})
}

func (r *rig) reconciler(pods counter) reconcile.Func {
	return func(ctx context.Context, req ctrl.Request) (_ ctrl.Result, err error) {
		r.started.Add(1)
		defer func() { r.lastError.Store(&err); r.finished.Add(1) }()
		if r.waiting.Load() {
			return ctrl.Result{}, nil
		}
		set := &podset.PodSet{}
		if err := r.mgr.GetClient().Get(ctx, req.NamespacedName, set); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		view, err := pods.Observe(ctx, set)
		have := len(view.Active) + view.Pending
		for ; err == nil && have < set.Spec.Replicas; have++ {
			err = pods.Create(ctx, set, podset.NewPod(set))
		}
		// Eagerly, so that any miscount shows as a delete.
		for i := 0; err == nil && i < min(have-set.Spec.Replicas, len(view.Active)); i++ {
			err = pods.Delete(ctx, set, view.Active[i])
		}
		return ctrl.Result{}, err
	}
}

// settle waits for a whole reconcile that starts from now, so that a test can say that nothing happened.
func (r *rig) settle() {
	r.t.Helper()
	suite.AwaitEqual(r.t, true, func() bool { return r.wake.Load() != nil })
	started := r.started.Load()
	(*r.wake.Load())()
	suite.AwaitEqual(r.t, true, func() bool { return r.finished.Load() > started })
}

func (r *rig) createSet(replicas int) *podset.PodSet {
	r.t.Helper()
	set := &podset.PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "set"}, Spec: podset.Spec{Replicas: replicas, Image: "web"}}
	require.NoError(r.t, suite.Shared.Create(ctx, set))
	suite.AwaitEqual(r.t, set.UID, func() types.UID {
		cached := &podset.PodSet{}
		_ = r.mgr.GetCache().Get(ctx, client.ObjectKeyFromObject(set), cached)
		return cached.UID
	})
	return set
}

func podsIn(t testing.TB, namespace string) []corev1.Pod {
	t.Helper()
	pods := &corev1.PodList{}
	require.NoError(t, suite.Shared.List(ctx, pods, client.InNamespace(namespace)))
	return pods.Items
}

func (r *rig) pods() []corev1.Pod { return podsIn(r.t, r.namespace) }

// awaitPod waits until the only pod in the namespace is none of the given ones.
func awaitPod(t testing.TB, namespace string, otherThan ...*corev1.Pod) (pod *corev1.Pod) {
	t.Helper()
	suite.Await(t, func() error {
		pods := podsIn(t, namespace)
		if len(pods) != 1 || slices.ContainsFunc(otherThan, func(old *corev1.Pod) bool { return old.UID == pods[0].UID }) {
			return fmt.Errorf("%d pods, and want one new one", len(pods))
		}
		pod = &pods[0]
		return nil
	})
	return pod
}

// stalled holds the pod watch, and returns the pod that the controller then makes and cannot see.
func (r *rig) stalled() (pod *corev1.Pod, resume func()) {
	r.t.Helper()
	resume = r.Hold("pods")
	r.createSet(1)
	pod = awaitPod(r.t, r.namespace)
	r.settle()
	return pod, resume
}

func (r *rig) requests(method, suffix string) int {
	return len(r.Requests(method + " /api/v1/namespaces/" + r.namespace + "/pods" + suffix))
}

// calls counts every request but those of informers and discovery, by "METHOD resource". LIST is a GET with no name.
func (r *rig) calls() map[string]int {
	counts := map[string]int{}
	for _, request := range r.Requests("") {
		method, target, _ := strings.Cut(request, " ")
		target, query, _ := strings.Cut(target, "?")
		parts := strings.Split(strings.TrimPrefix(regexp.MustCompile(`^/(api|apis/[^/]+)/v1/(namespaces/[^/]+/)?`).ReplaceAllString(target, ""), "/"), "/")
		informer := method == "WATCH" || strings.Contains(query, "resourceVersion=")
		if discovery := parts[0] == "api" || parts[0] == "apis"; informer || discovery {
			continue
		}
		if method == "GET" && len(parts) == 1 {
			method = "LIST"
		}
		counts[method+" "+parts[0]]++
	}
	return counts
}

// metric reads one of this rig's own.
func (r *rig) metric(name string, labels ...string) float64 {
	r.t.Helper()
	page := httptest.NewRecorder()
	promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	value, err := plane.SumMetric(page.Body.String(), "topology_guard_expectations_"+name, labels...)
	require.NoError(r.t, err)
	return value
}

// onPods calls f for each change to the cache's pods.
func (r *rig) onPods(f func(deleted bool)) {
	informer, err := r.mgr.GetCache().GetInformer(ctx, &corev1.Pod{}, cache.BlockUntilSynced(true))
	require.NoError(r.t, err)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { f(false) }, UpdateFunc: func(_, _ any) { f(false) }, DeleteFunc: func(any) { f(true) },
	})
	require.NoError(r.t, err)
}

// both runs a scenario with the naive counter, for which it asserts the failure, and with the tracker.
func both(t *testing.T, scenario func(t *testing.T, o rigOptions)) {
	eachInformer(t, scenario)
	t.Run("naive", func(t *testing.T) { scenario(t, rigOptions{naive: true}) })
}

// eachInformer runs a scenario with the tracker, on the monotonic informer and on the default one.
func eachInformer(t *testing.T, scenario func(t *testing.T, o rigOptions)) {
	t.Parallel()
	for name, plain := range map[string]bool{"monotonic informer": false, "default informer": true} {
		t.Run(name, func(t *testing.T) { scenario(t, rigOptions{plainInformer: plain}) })
	}
}

// startTracker returns a running tracker for the test to call itself. Its timer never fires.
func startTracker[T client.Object](t testing.TB, child T, owner client.Object, o ctrl.Options) *expectations.Tracker[T] {
	t.Helper()
	return startTrackerVia(t, suite.Shared.Config, child, owner, o)
}

func startTrackerVia[T client.Object](t testing.TB, via *rest.Config, child T, owner client.Object, o ctrl.Options) (tracker *expectations.Tracker[T]) {
	t.Helper()
	stop, err := plane.StartManager(via, o, func(mgr ctrl.Manager) (err error) {
		tracker, err = expectations.New(mgr, child, expectations.WithRecheck(time.Hour))
		return err
	})
	require.NoError(t, err)
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[ctrl.Request]())
	t.Cleanup(func() { queue.ShutDown(); require.NoError(t, stop()) })
	require.NoError(t, tracker.Receipts(owner).Start(t.Context(), queue))
	return tracker
}
