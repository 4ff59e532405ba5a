package ordering

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

// pageSize bounds how many whole objects of one kind are in memory.
const pageSize = 50

// holders has the objects of one kind that name credentials. An informer would keep every machine too.
type holders struct {
	kind   *kind
	client dynamic.ResourceInterface
	stop   context.CancelFunc
	// tried is closed when the first list has ended, well or badly.
	tried     chan struct{}
	markTried func()

	mu      sync.RWMutex
	objects map[types.UID]*order.Object
	// failure is that of the last list or watch, after which objects may lack some.
	failure error
}

func watchHolders(ctx context.Context, k *kind, client dynamic.ResourceInterface, errors *telemetry.Errors) *holders {
	h := &holders{kind: k, client: client, tried: make(chan struct{})}
	h.markTried = sync.OnceFunc(func() { close(h.tried) })
	ctx, h.stop = context.WithCancel(ctx)
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.5, Steps: 5, Cap: 30 * time.Second}
	go func() {
		// This ends only with ctx.
		_ = backoff.DelayWithReset(clock.RealClock{}, 2*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			switch err := h.listAndWatch(ctx); {
			case ctx.Err() != nil:
				return false, ctx.Err()
			case apierrors.IsResourceExpired(err), apierrors.IsGone(err):
			case apierrors.IsNotFound(err): // Its CRD has been deleted.
				h.replace(nil, nil)
			default:
				h.replace(nil, fmt.Errorf("reading %s: %w", k.GroupResource(), err))
				errors.Report(telemetry.Order, err, "resource", k.GroupResource().String())
			}
			return false, nil
		})
	}()
	return h
}

// listAndWatch goes on until it meets an error.
func (h *holders) listAndWatch(ctx context.Context) error {
	version, err := h.list(ctx)
	for err == nil {
		version, err = h.watch(ctx, version)
	}
	return err
}

func (h *holders) list(ctx context.Context) (version string, err error) {
	objects := map[types.UID]*order.Object{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := h.client.List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			if o := h.kind.read(&page.Items[i]); len(o.Credentials) > 0 {
				objects[o.UID] = &o
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			h.replace(objects, nil)
			return page.GetResourceVersion(), nil
		}
	}
}

// watch returns the version that it had reached when the API server ended it.
func (h *holders) watch(ctx context.Context, version string) (string, error) {
	source := cache.ToListerWatcherWithContext(monotonic.Wrap(&cache.ListWatch{WatchFuncWithContext: h.client.Watch}))
	// The timeout bounds how long a watch can outlive its connection or its right.
	options := metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(300))}
	pause := time.After(time.Second)
	events, err := source.WatchWithContext(ctx, options)
	if err != nil {
		return "", err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		obj, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		version = obj.GetResourceVersion()
		h.update(h.kind.read(obj), event.Type == watch.Deleted)
	}
	<-pause // A watch that ends at once is not to be started again at once.
	return version, ctx.Err()
}

func (h *holders) update(o order.Object, deleted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if deleted || len(o.Credentials) == 0 {
		delete(h.objects, o.UID)
	} else {
		h.objects[o.UID] = &o
	}
}

func (h *holders) replace(objects map[types.UID]*order.Object, failure error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.objects, h.failure = objects, failure
	h.markTried()
}

// all waits for the first list.
func (h *holders) all(ctx context.Context) ([]*order.Object, error) {
	select {
	case <-h.tried:
	case <-ctx.Done():
		return nil, fmt.Errorf("%s are still being listed", h.kind.GroupResource())
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.objects)), h.failure
}
