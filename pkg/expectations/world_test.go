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
	"k8s.io/apimachinery/pkg/runtime/schema"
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

// world is a model of an API server, and of a cache that lags behind it.
type world struct {
	client.Client // Only the methods below are used.

	server  map[string]*corev1.Pod
	history []change // The change at index i has version i+1.
	cache   map[string]*corev1.Pod
	synced  int
	// blind hides the cache's version, as a multi-namespace cache does.
	blind bool

	// around runs a request. It may skip it, fail it, or let other things happen before and after.
	around func(verb string, pod *corev1.Pod, request func() error) error
	now    time.Time
	woken  bool
}

type change struct {
	name string
	pod  *corev1.Pod // nil once it is removed
}

func newWorld() *world {
	return &world{
		server: map[string]*corev1.Pod{}, cache: map[string]*corev1.Pod{},
		around: func(_ string, _ *corev1.Pod, request func() error) error { return request() },
	}
}

// newTracker is a controller that has just started. A run ends long before its real timer fires; tick stands in for it.
func (w *world) newTracker() *Tracker[*corev1.Pod] {
	return &Tracker[*corev1.Pod]{
		options: options{recheck: 20 * time.Second}, kind: corev1.SchemeGroupVersion.WithKind("Pod"), scheme: scheme.Scheme, index: "owner",
		now: func() time.Time { return w.now }, newList: func() client.ObjectList { return &corev1.PodList{} },
		cache: w, live: w, writer: w, ledgers: map[types.UID]*ledger{},
		cacheVersion: func(context.Context) string {
			if w.blind {
				return ""
			}
			return strconv.Itoa(w.synced)
		},
		controllers: map[schema.GroupKind]*controller{
			{Kind: "ReplicationController"}: {ctx: context.Background(), wake: func(client.ObjectKey) { w.woken = true }},
		},
	}
}

func (w *world) tick(t *Tracker[*corev1.Pod]) {
	w.now = w.now.Add(t.recheck)
	if l := t.ledgers[owner.UID]; l != nil && l.timer != nil {
		l.timer.Stop()
		t.tick(l)
	}
}

func (w *world) commit(name string, pod *corev1.Pod) {
	w.history = append(w.history, change{name, pod})
	if pod != nil {
		pod.ResourceVersion = strconv.Itoa(len(w.history))
	}
	w.history[len(w.history)-1].applyTo(w.server)
}

func (c change) applyTo(pods map[string]*corev1.Pod) {
	if pods[c.name] = c.pod; c.pod == nil {
		delete(pods, c.name)
	}
}

func (w *world) store(pod *corev1.Pod) error {
	if w.server[pod.Name] != nil {
		return apierrors.NewAlreadyExists(podsOf, pod.Name)
	}
	pod.UID = types.UID("uid-" + strconv.Itoa(len(w.history)))
	w.commit(pod.Name, pod)
	return nil
}

// deliver applies up to n changes to the cache. Each wakes the controller, as Owns does.
func (w *world) deliver(n int) {
	for ; n > 0 && w.synced < len(w.history); n, w.synced = n-1, w.synced+1 {
		w.history[w.synced].applyTo(w.cache)
		w.woken = true
	}
}

// relist skips to the present. A pod that came and went meanwhile wakes nobody.
func (w *world) relist() {
	w.woken = w.woken || !maps.Equal(w.cache, w.server)
	w.cache, w.synced = maps.Clone(w.server), len(w.history)
}

// alive returns the pods that are not terminating, oldest first.
func (w *world) alive() (pods []*corev1.Pod) {
	for _, c := range w.history {
		if c.pod != nil && w.server[c.name] == c.pod && c.pod.DeletionTimestamp == nil {
			pods = append(pods, c.pod)
		}
	}
	return pods
}

func (w *world) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	pod := obj.(*corev1.Pod).DeepCopy()
	err := w.around("create", pod, func() error { return w.store(pod) })
	if err == nil {
		pod.DeepCopyInto(obj.(*corev1.Pod))
	}
	return err
}

func (w *world) Delete(_ context.Context, obj client.Object, _ ...client.DeleteOption) error {
	return w.around("delete", obj.(*corev1.Pod), func() error {
		switch pod := w.server[obj.GetName()]; {
		case pod == nil:
			return apierrors.NewNotFound(podsOf, obj.GetName())
		case pod.UID != obj.GetUID():
			return apierrors.NewConflict(podsOf, obj.GetName(), errors.New("another UID"))
		}
		w.commit(obj.GetName(), nil)
		return nil
	})
}

// Get is the live reader.
func (w *world) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	if key.Name == owner.Name {
		obj.SetUID(owner.UID)
		return nil
	}
	return w.around("get", nil, func() error {
		pod := w.server[key.Name]
		if pod == nil {
			return apierrors.NewNotFound(podsOf, key.Name)
		}
		obj.(*metav1.PartialObjectMetadata).ObjectMeta = pod.ObjectMeta
		return nil
	})
}

// List is the cache. Pods come in the order of their versions, since their names are random.
func (w *world) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	for _, pod := range slices.SortedFunc(maps.Values(w.cache), func(a, b *corev1.Pod) int {
		order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
		return order
	}) {
		if metav1.IsControlledBy(pod, owner) {
			list.(*corev1.PodList).Items = append(list.(*corev1.PodList).Items, *pod)
		}
	}
	return nil
}
