package expectations

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
}

// Receipts returns the source that wakes the controller of the given kind of owner, for receipts and for the recheck
// timer. Hand it to the builder's WatchesRawSource. It watches only receipts, and does not hold up the start.
func (t *Tracker[T]) Receipts(owner client.Object) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		kind, err := apiutil.GVKForObject(owner, t.scheme)
		if err != nil {
			return fmt.Errorf("expectations: %w", err)
		}
		c := &controller{ctx: ctx, wake: func(key client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: key}) }}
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

		gauges.add(c, func() usage { return t.usage(c) })
		context.AfterFunc(ctx, func() {
			gauges.remove(c)
			t.locked(func() { delete(t.controllers, kind.GroupKind()) })
		})
		for _, namespace := range t.namespaces {
			informer := t.receiptInformer(namespace)
			if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(item any) {
				t.onReceipt(item.(*corev1.Event))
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
func (t *Tracker[T]) onReceipt(event *corev1.Event) {
	child := event.Related
	if child == nil || event.Reason != receipt.Reason {
		return
	}
	t.locked(func() {
		l := t.ledgers[event.InvolvedObject.UID]
		if l != nil && l.receipted(client.ObjectKey{Namespace: child.Namespace, Name: child.Name}, child.UID) {
			l.controller.wake(l.owner)
		}
	})
}

// tick wakes the controller to recheck, or frees the ledger of an owner that is gone.
func (t *Tracker[T]) tick(l *ledger) {
	var waiting bool
	t.locked(func() {
		l.users++
		if waiting = l.ticked(t.now(), t.recheck); !waiting {
			l.timer = nil
		}
	})
	defer t.close(l)
	if !waiting {
		return
	}

	ctx, cancel := context.WithTimeout(l.controller.ctx, ownerTimeout)
	defer cancel()
	owner, err := t.get(ctx, l.kind, l.owner)
	if err != nil && l.controller.ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot tell whether the owner of open expectations still exists", "owner", l.owner)
	}
	t.locked(func() {
		l.timer = nil
		if err == nil && (owner == nil || owner.UID != l.uid) {
			l.entries = nil
			return
		}
		l.controller.wake(l.owner)
	})
}
