package expectations

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/topology-guard/topology-guard/internal/receipt"
	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

// controller is a running controller that the tracker can wake.
type controller struct {
	ctx  context.Context
	wake func(owner client.ObjectKey)
	// kind and clusterScoped describe the controller's owners.
	kind          schema.GroupVersionKind
	clusterScoped bool
	takeover      takeover
	// ledgers counts the ledgers of the controller's owners. Tracker.mu guards it.
	ledgers int
	// counting is held while a census is taken.
	counting sync.Mutex
	census   atomic.Pointer[census]
}

// owns reports whether a child's controller reference, which may be nil, is to one of its owners.
func (c *controller) owns(owner *metav1.OwnerReference) bool {
	return owner != nil && kindOf(owner) == c.kind.GroupKind()
}

// Receipts returns the source that wakes the controller of the given kind of owner, for receipts and for the recheck
// timer. Hand it to the builder's WatchesRawSource. It is needed even WithoutReceipts, and does not hold up the start.
func (t *Tracker[T]) Receipts(owner client.Object) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		kind, err := apiutil.GVKForObject(owner, t.scheme)
		if err != nil {
			return fmt.Errorf("expectations: %w", err)
		}
		if t.forTest {
			return errors.New("expectations: a tracker from NewForTest has no receipts")
		}
		c := &controller{ctx: ctx, kind: kind, wake: func(key client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: key}) }}
		if namespaced, err := t.writer.IsObjectNamespaced(owner); err == nil { // The owner's CRD may be yet to come.
			c.clusterScoped = !namespaced
		}
		if err := t.register(c); err != nil {
			return err
		}
		if t.withoutReceipts {
			return nil
		}
		return t.watchReceipts(ctx)
	})
}

// register adds the controller to the tracker, until the controller stops.
func (t *Tracker[T]) register(c *controller) error {
	kind, taken := c.kind.GroupKind(), false
	t.locked(func() {
		taken = t.controllers[kind] != nil
		if !taken {
			t.controllers[kind] = c
		}
	})
	if taken {
		return fmt.Errorf("expectations: Receipts for %s is already watched; give each controller its own tracker", kind.Kind)
	}
	t.metrics.add(c, func() usage { return t.usage(c) })
	context.AfterFunc(c.ctx, func() {
		t.metrics.remove(c)
		t.locked(func() { delete(t.controllers, kind) })
	})
	return nil
}

func (t *Tracker[T]) watchReceipts(ctx context.Context) error {
	handler := toolscache.ResourceEventHandlerFuncs{AddFunc: func(item any) { t.onReceipt(ctx, item.(*corev1.Event)) }}
	for _, namespace := range t.namespaces {
		informer := t.receiptInformer(namespace)
		if _, err := informer.AddEventHandler(handler); err != nil {
			return fmt.Errorf("expectations: %w", err)
		}
		go informer.RunWithContext(ctx)
	}
	return nil
}

// receiptInformer returns an informer on receipts alone. The manager's cache would hold every Event in the cluster.
func (t *Tracker[T]) receiptInformer(namespace string) toolscache.SharedIndexInformer {
	events := t.events.Events(namespace)
	return monotonic.NewInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = receipt.Label + "=true"
			return events.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = receipt.Label + "=true"
			return events.Watch(ctx, options)
		},
	}, &corev1.Event{}, 0, nil)
}

// onReceipt cues a check of the child. It does no more, as anyone who may create Events can forge a receipt.
func (t *Tracker[T]) onReceipt(ctx context.Context, event *corev1.Event) {
	if event.Related == nil || event.Reason != receipt.Reason {
		return
	}
	key, uid := client.ObjectKey{Namespace: event.Related.Namespace, Name: event.Related.Name}, event.Related.UID
	var cued, known bool
	t.locked(func() {
		if l := t.ledgers[event.InvolvedObject.UID]; l != nil {
			cued, known = l.receipted(key, uid)
			if cued {
				l.wake()
			}
		}
	})
	// Unless its watch is stalled, the cache knows of the delete by now.
	child := clone(t.empty)
	if !known && t.cache.Get(ctx, key, child) == nil && child.GetUID() == uid && child.GetDeletionTimestamp() == nil {
		t.doubt(child)
	}
}

// doubt has a cached child checked by its owner's next Observe.
func (t *Tracker[T]) doubt(child client.Object) {
	ref := metav1.GetControllerOfNoCopy(child)
	var c *controller
	if ref != nil {
		t.locked(func() { c = t.controllers[kindOf(ref)] })
	}
	if c == nil {
		return
	}
	owner := metadataOf(c.kind)
	owner.Name, owner.UID = ref.Name, ref.UID
	if !c.clusterScoped {
		owner.Namespace = child.GetNamespace()
	}
	l, err := t.open(owner)
	if err != nil { // The controller has stopped.
		return
	}
	defer t.close(l)
	t.locked(func() {
		if l.doubt(child, cueReceipt, t.now()) {
			l.wake()
		}
	})
}
