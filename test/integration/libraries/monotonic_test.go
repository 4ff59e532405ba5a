package libraries

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/monotonic"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

var versionField = regexp.MustCompile(`"resourceVersion":"\d+"`)

// listOnly makes a reflector list and then watch.
type listOnly bool

func (l listOnly) IsWatchListSemanticsUnSupported() bool { return bool(l) }

// watcher is a plain client-go informer on the ConfigMaps of a new namespace.
type watcher struct {
	*plane.Proxy
	server    *plane.Plane
	t         *testing.T
	namespace string
	informer  cache.SharedIndexInformer

	mu   sync.Mutex
	seen []string // each add and update, as name=value
}

func startWatcher(t *testing.T, p *plane.Plane, streaming, wrapped bool) *watcher {
	proxy, err := p.NewProxy()
	require.NoError(t, err)
	w := &watcher{Proxy: proxy, server: p, t: t, namespace: suite.Unique("watched")}
	require.NoError(t, p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}))
	w.set("existing", "0")
	core, err := corev1client.NewForConfig(w.Config)
	require.NoError(t, err)
	lw := cache.ToListWatcherWithWatchListSemantics(
		cache.NewListWatchFromClient(core.RESTClient(), "configmaps", w.namespace, fields.Everything()), listOnly(!streaming))
	if w.informer = cache.NewSharedIndexInformer(lw, &corev1.ConfigMap{}, 0, nil); wrapped {
		w.informer = monotonic.NewInformer(lw, &corev1.ConfigMap{}, 0, nil)
	}
	record := func(item any) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.seen = append(w.seen, item.(*corev1.ConfigMap).Name+"="+item.(*corev1.ConfigMap).Data["v"])
	}
	_, err = w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: record, UpdateFunc: func(_, item any) { record(item) }})
	require.NoError(t, err)
	running, cancel := context.WithCancel(ctx)
	t.Cleanup(cancel)
	go w.informer.RunWithContext(running)
	w.awaitEqualToServer()
	require.Equal(t, streaming, len(w.Requests("GET /api/v1/namespaces")) == 0, "streaming lists need etcd 3.5.13 or later, as make test builds")
	return w
}

func (w *watcher) set(name, value string) *corev1.ConfigMap {
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name}, Data: map[string]string{"v": value}}
	if w.server.Update(ctx, obj) != nil {
		require.NoError(w.t, w.server.Create(ctx, obj))
	}
	return obj
}

func (w *watcher) history() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.seen)
}

func (w *watcher) awaitEqualToServer() {
	w.t.Helper()
	list := &corev1.ConfigMapList{}
	require.NoError(w.t, w.server.List(ctx, list, client.InNamespace(w.namespace)))
	var want []string
	for _, item := range list.Items {
		want = append(want, item.Name+"="+item.Data["v"])
	}
	suite.AwaitEqual(w.t, fmt.Sprint(want), func() string {
		// Kubernetes 1.30 ends a streaming list only once the resource has had a write.
		require.NoError(w.t, w.server.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: suite.Unique("nudge")}}))
		var got []string
		for _, item := range w.informer.GetStore().List() {
			got = append(got, item.(*corev1.ConfigMap).Name+"="+item.(*corev1.ConfigMap).Data["v"])
		}
		return fmt.Sprint(slices.Sorted(slices.Values(got)))
	})
}

// rewind gives each event of that type the version that its object had before.
func (w *watcher) rewind(eventType string) {
	var mu sync.Mutex
	first := map[string]string{}
	w.Rewrite(func(_ string, line []byte) []byte {
		var event struct {
			Type   string
			Object metav1.PartialObjectMetadata
		}
		mu.Lock()
		defer mu.Unlock()
		switch _ = json.Unmarshal(line, &event); event.Type {
		case "ADDED":
			first[event.Object.Name] = event.Object.ResourceVersion
		case eventType:
			return versionField.ReplaceAll(line, []byte(`"resourceVersion":"`+first[event.Object.Name]+`"`))
		}
		return line
	})
}

// story ends a watch just after a delete, and returns all that the informer's handlers then saw.
func (w *watcher) story() []string {
	doomed := w.set("doomed", "0")
	w.set("counter", "1")
	w.set("counter", "2")
	require.NoError(w.t, w.server.Delete(ctx, doomed))
	w.awaitEqualToServer()
	watches := len(w.Requests("WATCH"))
	w.Cut("configmaps")
	suite.AwaitEqual(w.t, true, func() bool { return len(w.Requests("WATCH")) > watches })
	w.set("last", "0")
	suite.AwaitEqual(w.t, true, func() bool { return slices.Contains(w.history(), "last=0") })
	w.awaitEqualToServer()
	return w.history()
}

// It is not parallel, as it reads a counter that every watch in the process adds to.
func TestMonotonicWatches(t *testing.T) {
	corrections := func() float64 { return localMetric(t, "topology_guard_watch_corrections_total") }
	p := suite.OwnPlane(t, "--feature-gates=WatchList=true") // Streaming lists are off by default in most releases.
	truth := []string{"existing=0", "doomed=0", "counter=1", "counter=2", "last=0"}
	for name, streaming := range map[string]bool{"list then watch": false, "streaming list": true} {
		t.Run(name, func(t *testing.T) {
			before := corrections()
			require.Equal(t, truth, startWatcher(t, p, streaming, true).story())
			require.InDelta(t, before, corrections(), 0, "an honest server needs no correction")

			plain := startWatcher(t, p, streaming, false)
			plain.rewind("DELETED")
			require.Contains(t, strings.Join(plain.story(), " "), "counter=2 counter=1", "a plain informer replays history")

			wrapped := startWatcher(t, p, streaming, true)
			wrapped.rewind("DELETED")
			require.Equal(t, truth, wrapped.story())
			require.Greater(t, corrections(), before)

			// An old MODIFIED cannot be corrected, so it lists again.
			wrapped.rewind("MODIFIED")
			wrapped.set("a", "0")
			wrapped.set("b", "0")
			wrapped.set("a", "1")
			wrapped.awaitEqualToServer()
			require.Positive(t, localMetric(t, "topology_guard_watch_corrections_total", "MODIFIED"))
		})
	}
}
