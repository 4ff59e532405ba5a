package integration

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topology-guard/topology-guard/internal/service/server"
)

// The peak of a replica that watched the objects come, and of one that starts with them there.
func BenchmarkResidentMemory(b *testing.B) {
	p := ownPlane(b)
	require.NoError(b, p.InstallClusterAPI("machinesets", "machinedeployments"))
	g := installOn(b, p)
	watching, have := g.start(), 0
	figure(b, usageOf(b, watching.Process).peakMiB, "MiB-idle")
	for _, step := range []struct{ count, limit int }{{2000, 45}, {20000, 100}} {
		inParallel(b, step.count-have, func(int) error { _, err := g.realisticSet(); return err })
		have = step.count
		fresh := g.start()
		g.awaitMetric(have, objects, `state="protected"`)
		peak := max(usageOf(b, watching.Process).peakMiB, usageOf(b, fresh.Process).peakMiB)
		target(b, peak, fmt.Sprint("MiB-at-", have), float64(step.limit))
		fresh.Crash()
	}
}

func Benchmark64ClientsFor60Seconds(b *testing.B) {
	body, g := encode(b, stripReview(b), nil), install(b)
	pod := g.pods[0]
	c := newCaller(pod)
	var sent, failed atomic.Int64
	load := func(duration time.Duration) float64 {
		var clients sync.WaitGroup
		for end, i := time.Now().Add(duration), 0; i < 64; i++ {
			clients.Go(func() {
				for time.Now().Before(end) {
					if sent.Add(1); c.restore(body) != nil {
						failed.Add(1)
					}
				}
			})
		}
		clients.Wait()
		return usageOf(b, pod.Process).residentMiB
	}
	warm := load(15 * time.Second)
	after := load(45 * time.Second)
	figure(b, float64(sent.Load())/60, "restores/s")
	target(b, float64(failed.Load()), "errors", 0)
	require.Equal(b, int(sent.Load()), bytes.Count(pod.Stdout(), []byte("\n")), "audit lines")
	figure(b, warm, "MiB-at-15s")
	target(b, after, "MiB-at-60s", warm*1.15)
}

func Benchmark64ReviewsAtTheSizeLimit(b *testing.B) {
	req, g := stripReview(b), install(b)
	deployment := &appsv1.Deployment{}
	require.NoError(b, shared.Get(ctx, g.Key(), deployment))
	// In the metadata, where it costs the most, since that is decoded.
	large := encode(b, req, func(obj *unstructured.Unstructured, _ bool) {
		obj.SetAnnotations(map[string]string{"padding": strings.Repeat("x", server.MaxReview/2-16<<10)})
	})
	usual, c := encode(b, req, nil), newCaller(g.pods[0])

	var answered atomic.Int64
	var clients sync.WaitGroup
	for range 64 {
		clients.Go(func() {
			if c.restore(large) == nil {
				answered.Add(1)
			}
		})
	}
	for range 100 {
		require.NoError(b, c.restore(usual), "a usual review does not queue behind them")
	}
	clients.Wait()
	require.Positive(b, answered.Load())
	figure(b, float64(answered.Load()), "answered")
	figure(b, float64(g.metric("topology_guard_errors_total")), "refused")
	limit := deployment.Spec.Template.Spec.Containers[0].Resources.Limits.Memory()
	target(b, usageOf(b, g.pods[0].Process).peakMiB, "peak-MiB", limit.AsApproximateFloat64()/(1<<20))
}

// The API server's own work on the deletes slows everything on a small machine. So the control is the same storm
// with pods that the observer never sees.
func Benchmark5000ChildrenDeleted(b *testing.B) {
	const children = 5000
	body, g := encode(b, stripReview(b), nil), install(b)
	c := newCaller(g.pods[0])
	storm := func(observed bool) float64 {
		pods := make([]*corev1.Pod, children)
		inParallel(b, children, func(i int) error {
			if pods[i] = g.newChild(unique("child")); !observed {
				pods[i].Labels = nil
			}
			return shared.Create(ctx, pods[i])
		})
		var times []time.Duration
		var probe sync.WaitGroup
		running, cancel := context.WithTimeout(ctx, 10*time.Minute)
		defer cancel()
		probe.Go(func() {
			wait.UntilWithContext(running, func(context.Context) {
				times = append(times, timed(func() { assert.NoError(b, c.restore(body)) }))
			}, 20*time.Millisecond)
		})
		inParallel(b, children, func(i int) error { return shared.Delete(ctx, pods[i]) })
		g.awaitMetric(0, "topology_guard_receipts_queued")
		cancel()
		probe.Wait()
		return median(times)
	}
	control, observed := storm(false), storm(true)
	written, dropped := len(g.receipts()), g.metric(receipts, `result="dropped"`)
	require.GreaterOrEqual(b, written+dropped, children)
	require.Equal(b, written, g.metric("topology_guard_decisions_total", `decision="cleared"`))
	figure(b, float64(written), "written")
	figure(b, float64(dropped), "dropped")
	figure(b, control*1e3, "control-restore-ms")
	target(b, observed*1e3, "restore-ms", 2*control*1e3)
	figure(b, usageOf(b, g.pods[0].Process).peakMiB, "peak-MiB")
}
