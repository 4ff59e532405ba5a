package expectations

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	owner      = &corev1.ReplicationController{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "set", UID: "owner"}}
	podsOf     = corev1.Resource("pods")
	errTimeout = errors.New("timeout")
)

// simulation is a model of an API server, and of a cache that lags behind it.
type simulation struct {
	client.Client // Only the methods below are used.

	server  map[string]*corev1.Pod
	history []change // The change at index i has version i+1.
	cache   map[string]*corev1.Pod
	synced  int
	// heard is the version of the last event, which a list does not move.
	heard int
	// blind hides the cache's version, as a multi-namespace cache does.
	blind bool
	// graceful makes a deleted pod linger.
	graceful bool

	// generation is that of the live owner.
	generation int64

	// around runs a request. It may skip it, fail it, or let other things happen before and after.
	around   func(verb string, pod *corev1.Pod, request func() error) error
	now      time.Time
	woken    bool
	requests int
}

type change struct {
	name string
	pod  *corev1.Pod // nil once it is removed
}

func newSimulation() *simulation {
	return &simulation{
		server: map[string]*corev1.Pod{}, cache: map[string]*corev1.Pod{},
		around: func(_ string, _ *corev1.Pod, request func() error) error { return request() },
	}
}

// newTracker is a controller that has just started. A run ends long before its real timer fires; tick stands in for it.
func (w *simulation) newTracker() *Tracker[*corev1.Pod] {
	t, err := newTracker(w, &corev1.Pod{}, []Option{WithRecheck(20 * time.Second)})
	if err != nil {
		panic(err)
	}
	t.cache, t.now = cacheOf{w}, func() time.Time { return w.now }
	t.progress = func(string) progress {
		if w.blind {
			return progress{reached: map[string]string{"ns": strconv.Itoa(w.heard)}}
		}
		return progress{map[string]string{"": strconv.Itoa(w.synced)}, true}
	}
	kind := corev1.SchemeGroupVersion.WithKind("ReplicationController")
	t.controllers[kind.GroupKind()] = &controller{ctx: context.Background(), kind: kind, wake: func(client.ObjectKey) { w.woken = true }}
	return t
}

func (*simulation) Scheme() *runtime.Scheme                         { return scheme.Scheme }
func (*simulation) IsObjectNamespaced(runtime.Object) (bool, error) { return true, nil }

func (w *simulation) tick(t *Tracker[*corev1.Pod]) {
	w.now = w.now.Add(t.recheck)
	if l := t.ledgers[owner.UID]; l != nil && l.timer != nil {
		l.timer.Stop()
		t.tick(l)
	}
}

func (w *simulation) commit(name string, pod *corev1.Pod) {
	w.history = append(w.history, change{name, pod})
	if pod != nil {
		pod.ResourceVersion = strconv.Itoa(len(w.history))
	}
	w.history[len(w.history)-1].applyTo(w.server)
}

func (c change) applyTo(pods map[string]*corev1.Pod) {
	pods[c.name] = c.pod
	if c.pod == nil {
		delete(pods, c.name)
	}
}

func (w *simulation) store(pod *corev1.Pod) error {
	if w.server[pod.Name] != nil {
		return apierrors.NewAlreadyExists(podsOf, pod.Name)
	}
	pod.UID = types.UID("uid-" + strconv.Itoa(len(w.history)))
	w.commit(pod.Name, pod)
	return nil
}

// deliver applies up to n changes to the cache. Each wakes the controller, as Owns does.
func (w *simulation) deliver(n int) {
	for ; n > 0 && w.synced < len(w.history); n, w.synced = n-1, w.synced+1 {
		w.history[w.synced].applyTo(w.cache)
		w.woken, w.heard = true, w.synced+1
	}
}

// rewind swaps the cache for a standby's, which has had only that many changes.
func (w *simulation) rewind(changes int) {
	w.cache, w.synced, w.heard = map[string]*corev1.Pod{}, 0, 0
	w.deliver(changes)
}

// relist skips to the present. A pod that came and went meanwhile wakes nobody.
func (w *simulation) relist() {
	w.woken = w.woken || !maps.Equal(w.cache, w.server)
	w.cache, w.synced = maps.Clone(w.server), len(w.history)
}

// alive returns the pods that are not terminating, oldest first.
func (w *simulation) alive() (pods []*corev1.Pod) {
	for _, c := range w.history {
		if c.pod != nil && w.server[c.name] == c.pod && c.pod.DeletionTimestamp == nil {
			pods = append(pods, c.pod)
		}
	}
	return pods
}

func (w *simulation) Create(_ context.Context, obj client.Object, opts ...client.CreateOption) error {
	if slices.Contains(opts, client.CreateOption(client.DryRunAll)) {
		return nil
	}
	pod := obj.(*corev1.Pod).DeepCopy()
	err := w.around("create", pod, func() error { return w.store(pod) })
	if err == nil {
		pod.DeepCopyInto(obj.(*corev1.Pod))
	}
	return err
}

func (w *simulation) Delete(_ context.Context, obj client.Object, _ ...client.DeleteOption) error {
	return w.around("delete", obj.(*corev1.Pod), func() error {
		switch pod := w.server[obj.GetName()]; {
		case pod == nil:
			return apierrors.NewNotFound(podsOf, obj.GetName())
		case pod.UID != obj.GetUID():
			return apierrors.NewConflict(podsOf, obj.GetName(), errors.New("another UID"))
		}
		if pod := w.server[obj.GetName()].DeepCopy(); w.graceful {
			pod.DeletionTimestamp, pod.Annotations = &metav1.Time{}, map[string]string{"deleted": "by the controller"}
			w.commit(pod.Name, pod)
		} else {
			w.commit(pod.Name, nil)
		}
		return nil
	})
}

// Get and List are the live reader.
func (w *simulation) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	w.requests++
	if key.Name == owner.Name {
		obj.SetUID(owner.UID)
		obj.SetGeneration(w.generation)
		return nil
	}
	return w.around("get", nil, func() error { return get(w.server, key, obj) })
}

func (w *simulation) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	w.requests++
	return w.around("list", nil, func() error {
		if list.GetObjectKind().GroupVersionKind().Kind == "ReplicationControllerList" {
			live := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: owner.UID, Generation: w.generation}}
			list.(*metav1.PartialObjectMetadataList).Items = []metav1.PartialObjectMetadata{live}
			return nil
		}
		list.SetResourceVersion(strconv.Itoa(len(w.history)))
		return fill(list, w.server)
	})
}

type cacheOf struct{ *simulation }

func (c cacheOf) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	return get(c.cache, key, obj)
}

func (c cacheOf) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	return fill(list, c.cache)
}

func get(pods map[string]*corev1.Pod, key client.ObjectKey, obj client.Object) error {
	pod := pods[key.Name]
	if pod == nil {
		return apierrors.NewNotFound(podsOf, key.Name)
	}
	if partial, ok := obj.(*metav1.PartialObjectMetadata); ok {
		partial.ObjectMeta = pod.ObjectMeta
	} else {
		pod.DeepCopyInto(obj.(*corev1.Pod))
	}
	return nil
}

// fill gives the pods in the order of their versions, since their names are random.
func fill(list client.ObjectList, pods map[string]*corev1.Pod) error {
	for _, pod := range slices.SortedFunc(maps.Values(pods), func(a, b *corev1.Pod) int {
		order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
		return order
	}) {
		if partial, ok := list.(*metav1.PartialObjectMetadataList); ok {
			partial.Items = append(partial.Items, metav1.PartialObjectMetadata{ObjectMeta: pod.ObjectMeta})
		} else {
			list.(*corev1.PodList).Items = append(list.(*corev1.PodList).Items, *pod)
		}
	}
	return nil
}
