package expectations

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/topology-guard/topology-guard/internal/receipt"
	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

// ownerTimeout keeps a request that hangs from stopping an owner's timer.
const ownerTimeout = 5 * time.Second

// controller is a running controller that the tracker can wake.
type controller struct {
	ctx  context.Context
	wake func(owner client.ObjectKey)
	// kind and clusterScoped are of its owners.
	kind          schema.GroupVersionKind
	clusterScoped bool
	takeover      takeover
}

// Receipts returns the source that wakes the controller of the given kind of owner, for receipts and for the recheck
// timer. Hand it to the builder's WatchesRawSource. It watches only receipts, and does not hold up the start.
func (t *Tracker[T]) Receipts(owner client.Object) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		kind, err := apiutil.GVKForObject(owner, t.scheme)
		if err != nil {
			return fmt.Errorf("expectations: %w", err)
		}
		if t.forTest {
			return errors.New("expectations: a tracker from NewForTest has no receipts")
		}
		namespaced, err := t.writer.IsObjectNamespaced(owner)
		c := &controller{ctx: ctx, kind: kind, clusterScoped: err == nil && !namespaced, wake: func(key client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: key}) }}
		err = nil // The owner's CRD may be yet to come.
		t.locked(func() {
			if t.controllers[kind.GroupKind()] != nil {
				err = fmt.Errorf("expectations: Receipts for %s is already watched; give each controller its own tracker", kind.Kind)
				return
			}
			t.controllers[kind.GroupKind()] = c
		})
		if err != nil {
			return err
		}

		t.metrics.add(c, func() usage { return t.usage(c) })
		context.AfterFunc(ctx, func() {
			t.metrics.remove(c)
			t.locked(func() { delete(t.controllers, kind.GroupKind()) })
		})
		for _, namespace := range t.namespaces {
			informer := t.receiptInformer(namespace)
			if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(item any) {
				t.onReceipt(ctx, item.(*corev1.Event))
			}}); err != nil {
				return fmt.Errorf("expectations: %w", err)
			}
			go informer.RunWithContext(ctx)
		}
		return nil
	})
}

// receiptInformer is not from the manager's cache, which would hold every Event in the cluster.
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

// onReceipt only cues a check, as anyone who may create Events can forge one.
func (t *Tracker[T]) onReceipt(ctx context.Context, event *corev1.Event) {
	if event.Related == nil || event.Reason != receipt.Reason {
		return
	}
	key, uid := client.ObjectKey{Namespace: event.Related.Namespace, Name: event.Related.Name}, event.Related.UID
	var cued, known bool
	t.locked(func() {
		if l := t.ledgers[event.InvolvedObject.UID]; l != nil {
			if cued, known = l.receipted(key, uid); cued {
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
	if owner.Name, owner.UID = ref.Name, ref.UID; !c.clusterScoped {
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

// tick wakes the controller to recheck, or frees the ledger of an owner that is gone.
func (t *Tracker[T]) tick(l *ledger) {
	t.locked(func() { l.users++ })
	defer t.close(l)
	defer t.locked(func() { l.timer = nil })
	ctx, cancel := context.WithTimeout(l.controller.ctx, ownerTimeout)
	defer cancel()
	if !t.isWaiting(ctx, l) {
		return
	}
	owner := metadataOf(l.owner.GroupVersionKind())
	err := t.live.Get(ctx, client.ObjectKeyFromObject(l.owner), owner)
	if err = client.IgnoreNotFound(err); err != nil && l.controller.ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot tell whether the owner of open expectations still exists", "owner", client.ObjectKeyFromObject(l.owner))
	}
	t.locked(func() {
		if err != nil || owner.UID == l.owner.UID {
			l.wake()
			return
		}
		for _, e := range l.open() {
			l.end(e)
		}
	})
}

// isWaiting settles the ledger first, which costs no request, as the controller may have no reason to call Observe again.
func (t *Tracker[T]) isWaiting(ctx context.Context, l *ledger) (waiting bool) {
	var seen *snapshot
	if l.observing.TryLock() {
		defer l.observing.Unlock()
		seen, _ = t.snapshot(ctx, l) // Observe reports the error.
	}
	t.locked(func() {
		if seen != nil && l.settle(seen) {
			l.wake()
		}
		waiting = l.ticked(seen, t.now(), t.recheck)
	})
	return waiting
}
