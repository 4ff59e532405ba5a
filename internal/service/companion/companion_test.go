package companion

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata/fake"

	"github.com/topology-guard/topology-guard/pkg/audit"
)

func TestOverflowIsCountedAndLogged(t *testing.T) {
	var log strings.Builder
	c := New(Options{Registry: prometheus.NewRegistry(), Log: funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{})})
	defer c.queue.ShutDown()
	for i := range capacity + 3 {
		c.enqueue(deletion{child: audit.Record{UID: types.UID(fmt.Sprint(i))}})
	}
	c.enqueue(deletion{child: audit.Record{UID: "0"}}) // It has a place already.
	require.Equal(t, capacity, c.queued())
	require.InDelta(t, 3, testutil.ToFloat64(c.results.WithLabelValues(string(dropped))), 0)
	require.Equal(t, 3, strings.Count(log.String(), "Queue is full"))
}

func TestAnUnconfirmedDeleteIsGivenUpAfter65Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheme := runtime.NewScheme()
		require.NoError(t, metav1.AddMetaToScheme(scheme))
		api := fake.NewSimpleMetadataClient(scheme, &metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "u"},
		})
		c := New(Options{Registry: prometheus.NewRegistry(), Metadata: api})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go c.Run(ctx)
		c.enqueue(deletion{child: audit.Record{Version: "v1", Resource: "pods", Name: "a", UID: "u"}, admitted: time.Now()})

		time.Sleep(64 * time.Second) // The clock is synthetic.
		require.Equal(t, 1, c.queued())
		time.Sleep(time.Second + maxDelay)
		require.Zero(t, c.queued())
		require.InDelta(t, 1, testutil.ToFloat64(c.results.WithLabelValues(string(unconfirmed))), 0)
		require.Less(t, len(api.Actions()), 25, "it backs off")
	})
}
