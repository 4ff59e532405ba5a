// Package monotonic keeps an informer from going back in time.
//
// client-go's reflector resumes a watch from the resourceVersion of the last event, whatever it was. If a proxy or an
// API server sends a DELETED event with the object's old version, the next watch replays history. This package keeps
// a high-water mark for each watch:
//
//   - A DELETED event or a bookmark below the mark is forwarded as a copy that carries the mark.
//   - An ADDED or MODIFIED event below the mark ends the watch with 410 Gone, so that the reflector lists again.
//   - Initial events, which are unordered, pass. So do errors, lists, and versions that are not numbers.
//
// The true version of a corrected delete is unknown, so a resumed watch may deliver that one delete again.
package monotonic

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var corrections = prometheus.NewCounterVec(prometheus.CounterOpts{
	Name: "topology_guard_watch_corrections_total",
	Help: "Watch events that were older than the watch's high-water mark, by event type.",
}, []string{"event"})

func init() {
	for _, event := range []watch.EventType{watch.Added, watch.Modified, watch.Deleted, watch.Bookmark} {
		corrections.WithLabelValues(string(event))
	}
	metrics.Registry.MustRegister(corrections)
}

// Collector counts corrections. It is already in controller-runtime's registry; add it to any other that you serve.
func Collector() prometheus.Collector { return corrections }

// NewInformer is cache.NewSharedIndexInformer with monotonic watches. It fits controller-runtime's
// cache.Options.NewInformer.
func NewInformer(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(Wrap(lw), example, resync, indexers)
}

// Wrap makes the watches of lw monotonic, for any reflector or informer.
func Wrap(lw cache.ListerWatcher) cache.ListerWatcher {
	return &listerWatcher{ListerWatcherWithContext: cache.ToListerWatcherWithContext(lw), inner: lw}
}

type listerWatcher struct {
	cache.ListerWatcherWithContext
	inner cache.ListerWatcher
}

func (lw *listerWatcher) List(options metav1.ListOptions) (runtime.Object, error) {
	return lw.ListWithContext(context.Background(), options)
}

func (lw *listerWatcher) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return lw.WatchWithContext(context.Background(), options)
}

func (lw *listerWatcher) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	source, err := lw.ListerWatcherWithContext.WatchWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	events := make(chan watch.Event)
	// watch.Filter will not do: it cannot end a watch, and it leaks a goroutine if stopped with an event in hand.
	out := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		forward(source.ResultChan(), events, out.StopChan(), newMark(options))
	}()
	return out, nil
}

// IsWatchListSemanticsUnSupported is how a reflector learns that a client, such as a fake, cannot stream lists.
func (lw *listerWatcher) IsWatchListSemanticsUnSupported() bool {
	return watchlist.DoesClientNotSupportWatchListSemantics(lw.inner)
}

func forward(in <-chan watch.Event, out chan<- watch.Event, stop <-chan struct{}, m *mark) {
	for last := false; !last; {
		select {
		case <-stop:
			return
		case event, ok := <-in:
			if !ok {
				return
			}
			event, last = m.check(event)
			select {
			case <-stop:
				return
			case out <- event:
			}
		}
	}
}
