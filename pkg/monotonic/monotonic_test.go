package monotonic_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"

	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

// A word such as D5 is an event's initial and version. E is the bookmark that ends a streaming list.
var types = map[byte]watch.EventType{'A': watch.Added, 'M': watch.Modified, 'D': watch.Deleted, 'B': watch.Bookmark, 'E': watch.Bookmark}

func wrapped(t *testing.T, source watch.Interface, options metav1.ListOptions) watch.Interface {
	t.Helper()
	lw := monotonic.Wrap(&cache.ListWatch{WatchFunc: func(metav1.ListOptions) (watch.Interface, error) { return source, nil }})
	w, err := cache.ToWatcherWithContext(lw).WatchWithContext(t.Context(), options)
	require.NoError(t, err)
	return w
}

func corrections(t *testing.T) (total int) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(monotonic.Collector())
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, metric := range families[0].GetMetric() {
		total += int(metric.GetCounter().GetValue())
	}
	return total
}

func TestEvents(t *testing.T) {
	from := func(version string) metav1.ListOptions { return metav1.ListOptions{ResourceVersion: version} }
	streaming := metav1.ListOptions{ResourceVersion: "50", SendInitialEvents: new(true)}
	for _, tc := range []struct {
		name        string
		options     metav1.ListOptions
		in, out     string
		corrections int
	}{
		{"an honest watch is untouched", from("9"), "A10 M11 B11 D12", "A10 M11 B11 D12", 0},
		{"an old delete carries the mark", from("9"), "A10 M100 D10", "A10 M100 D100", 1},
		{"the request seeds the mark", from("9"), "D3 B4", "D9 B9", 2},
		{"an old add ends the watch", from("9"), "A10 A8 D11", "A10 410", 1},
		{"an old change ends the watch", from("9"), "M8", "410", 1},
		{"a streaming list is unordered until its end", streaming, "A7 B6 A3 E60 D7 A8", "A7 B6 A3 E60 D60 410", 2},
		{"synthetic adds are unordered", from(""), "A7 A3 D3 A5", "A7 A3 D7 410", 2},
		{"version 0 starts with synthetic adds", from("0"), "A7 A3 M8", "A7 A3 M8", 0},
		{"no initial events were asked for", metav1.ListOptions{SendInitialEvents: new(false)}, "A7 A3", "A7 410", 1},
		{"versions that are not numbers pass", from("x"), "Ay D A5 Dz D4", "Ay D A5 Dz D5", 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			source, before := watch.NewRaceFreeFake(), corrections(t)
			var sent []*metav1.PartialObjectMetadata
			for word := range strings.FieldsSeq(tc.in) {
				obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: word[:1], ResourceVersion: word[1:]}}
				if word[0] == 'E' {
					obj.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
				}
				source.Action(types[word[0]], obj)
				sent = append(sent, obj)
			}
			source.Stop()

			var got []string
			for event := range wrapped(t, source, tc.options).ResultChan() {
				if obj, ok := event.Object.(*metav1.PartialObjectMetadata); ok {
					require.Equal(t, types[obj.Name[0]], event.Type)
					got = append(got, obj.Name+obj.ResourceVersion)
				} else if event.Type == watch.Error && apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
					got = append(got, "410")
				}
			}
			require.Equal(t, tc.out, strings.Join(got, " "))
			require.Equal(t, tc.corrections, corrections(t)-before)
			for i, word := range strings.Fields(tc.in) {
				require.Equal(t, word[1:], sent[i].ResourceVersion, "the original is not changed")
			}
		})
	}
}

func TestAnErrorPassesAndStopLeaksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // It fails if a goroutine is left.
		source, status := watch.NewRaceFreeFake(), &metav1.Status{Code: 500}
		w := wrapped(t, source, metav1.ListOptions{ResourceVersion: "5"})
		source.Error(status)
		require.Same(t, status, (<-w.ResultChan()).Object)
		source.Add(&metav1.PartialObjectMetadata{})
		synctest.Wait()
		w.Stop()
		synctest.Wait()
		require.True(t, source.IsStopped())
	})
}

type cannotStream struct{}

func (cannotStream) IsWatchListSemanticsUnSupported() bool { return true }

func TestOptionalInterfacesAreKept(t *testing.T) {
	lw := monotonic.Wrap(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{}, cannotStream{}))
	require.True(t, watchlist.DoesClientNotSupportWatchListSemantics(lw))
	require.False(t, watchlist.DoesClientNotSupportWatchListSemantics(monotonic.Wrap(&cache.ListWatch{})))
	require.Implements(t, (*cache.ListerWatcherWithContext)(nil), lw)
}
