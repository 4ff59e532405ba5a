//go:build bench

package bench

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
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
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// The peak of a replica that watched the objects come, and of one that starts with them there.
func BenchmarkResidentMemory(b *testing.B) {
	p := suite.OwnPlane(b)
	require.NoError(b, p.InstallClusterAPI("machinesets", "machinedeployments"))
	g := suite.InstallOn(b, p)
	watching, have := g.Start(), 0
	suite.Figure(b, usageOf(b, watching.Process).peakMiB, "MiB-idle")
	for _, step := range []struct{ count, limit int }{{2000, 45}, {20000, 100}} {
		suite.InParallel(b, step.count-have, func(int) error { _, err := realisticSet(g); return err })
		have = step.count
		fresh := g.Start()
		g.AwaitMetric(have, suite.Objects, `state="protected"`)
		peak := max(usageOf(b, watching.Process).peakMiB, usageOf(b, fresh.Process).peakMiB)
		suite.Target(b, peak, fmt.Sprint("MiB-at-", have), float64(step.limit))
		fresh.Crash()
	}
}

// The finalizers' rules keep nothing for a kind. The check of deletes keeps a watch on each, within its own allowance.
func BenchmarkMemoryByProviderKinds(b *testing.B) {
	one, hundred := peaksByKinds(b, "deletionOrder: {mode: off}")
	suite.Figure(b, one, "MiB-at-1")
	suite.Target(b, hundred, "MiB-at-100", one*1.1)
	_, withOrder := peaksByKinds(b, "{}")
	suite.Target(b, withOrder-hundred, "MiB-more-for-order", 15)
}

// peaksByKinds restores a strip of each of 100 objects: first of one kind, and then each of its own.
func peaksByKinds(b *testing.B, values string) (one, hundred float64) {
	const kinds, group = 100, "infrastructure.cluster.x-k8s.io"
	p := suite.OwnPlane(b)
	require.NoError(b, p.InstallClusterAPI("machinesets", "machinedeployments"))
	g := suite.InstallOn(b, p, values)
	var peaks []float64
	for _, count := range []int{1, kinds} {
		crds := ""
		for i := range count {
			crds += plane.ProviderCRD("infrastructure-acme", group, fmt.Sprint("Kind", i))
		}
		require.NoError(b, errors.Join(p.ApplyYAML(crds), p.AwaitCRDs()))
		pod := g.Start()
		for i := range kinds {
			obj := plane.Object(fmt.Sprintf("{apiVersion: %s/v1beta2, kind: Kind%d, metadata: {namespace: %s, name: %s, finalizers: [acme.test/vm]}}",
				group, i%count, g.Name, suite.Unique("vm")))
			require.NoError(b, errors.Join(p.Create(ctx, obj), p.Patch(ctx, obj, suite.Strip)))
			require.NotEmpty(b, obj.GetFinalizers())
		}
		peaks = append(peaks, usageOf(b, pod.Process).peakMiB)
		pod.Crash()
	}
	return peaks[0], peaks[1]
}

func Benchmark64ClientsFor60Seconds(b *testing.B) {
	body, g := encode(b, stripReview(b), nil), suite.Install(b)
	pod := g.Pods[0]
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
	suite.Figure(b, float64(sent.Load())/60, "restores/s")
	suite.Target(b, float64(failed.Load()), "errors", 0)
	require.Equal(b, int(sent.Load()), bytes.Count(pod.Stdout(), []byte("\n")), "audit lines")
	suite.Figure(b, warm, "MiB-at-15s")
	suite.Target(b, after, "MiB-at-60s", warm*1.15)
}

func Benchmark64ReviewsAtTheSizeLimit(b *testing.B) {
	req, g := stripReview(b), suite.Install(b)
	deployment := &appsv1.Deployment{}
	require.NoError(b, suite.Shared.Get(ctx, g.Key(), deployment))
	// In the metadata, where it costs the most, since that is decoded.
	large := encode(b, req, func(obj *unstructured.Unstructured, _ bool) {
		obj.SetAnnotations(map[string]string{"padding": strings.Repeat("x", server.MaxReview/2-16<<10)})
	})
	usual, c := encode(b, req, nil), newCaller(g.Pods[0])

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
	suite.Figure(b, float64(answered.Load()), "answered")
	suite.Figure(b, float64(g.Metric("topology_guard_errors_total")), "refused")
	limit := deployment.Spec.Template.Spec.Containers[0].Resources.Limits.Memory()
	suite.Target(b, usageOf(b, g.Pods[0].Process).peakMiB, "peak-MiB", limit.AsApproximateFloat64()/(1<<20))
}

// The API server's own work on the deletes slows everything on a small machine. So the control is the same storm
// with pods that the observer never sees.
func Benchmark5000ChildrenDeleted(b *testing.B) {
	const children = 5000
	body, g := encode(b, stripReview(b), nil), suite.Install(b)
	c := newCaller(g.Pods[0])
	storm := func(observed bool) float64 {
		pods := make([]*corev1.Pod, children)
		suite.InParallel(b, children, func(i int) error {
			if pods[i] = g.NewChild(suite.Unique("child")); !observed {
				pods[i].Labels = nil
			}
			return suite.Shared.Create(ctx, pods[i])
		})
		var times []time.Duration
		var probe sync.WaitGroup
		running, cancel := context.WithTimeout(ctx, 10*time.Minute)
		defer cancel()
		probe.Go(func() {
			wait.UntilWithContext(running, func(context.Context) {
				times = append(times, suite.Timed(func() { assert.NoError(b, c.restore(body)) }))
			}, 20*time.Millisecond)
		})
		suite.InParallel(b, children, func(i int) error { return suite.Shared.Delete(ctx, pods[i]) })
		g.AwaitMetric(0, "topology_guard_receipts_queued")
		cancel()
		probe.Wait()
		return suite.Median(times)
	}
	control, observed := storm(false), storm(true)
	written, dropped := len(g.Receipts()), g.Metric(suite.Receipts, `result="dropped"`)
	require.GreaterOrEqual(b, written+dropped, children)
	require.Equal(b, written, g.Metric("topology_guard_decisions_total", `decision="cleared"`))
	suite.Figure(b, float64(written), "written")
	suite.Figure(b, float64(dropped), "dropped")
	suite.Figure(b, control*1e3, "control-restore-ms")
	suite.Target(b, observed*1e3, "restore-ms", 2*control*1e3)
	suite.Figure(b, usageOf(b, g.Pods[0].Process).peakMiB, "peak-MiB")
}

func Benchmark1000CallersThatStall(b *testing.B) {
	req, g := stripReview(b), suite.Install(b)
	usual, c := encode(b, req, nil), newCaller(g.Pods[0])
	const size = 250_000
	var callers sync.WaitGroup
	for range 1000 {
		callers.Go(func() {
			conn, err := tls.Dial("tcp", strings.TrimPrefix(g.Pods[0].Webhook, "https://"), g.Pods[0].TLS())
			if err != nil {
				b.Error(err)
				return
			}
			defer func() { _ = conn.Close() }()
			// The service may hang up at any point, which is what it is for.
			_, _ = fmt.Fprintf(conn, "POST /mutate/machinesets HTTP/1.1\r\nHost: guard\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat(" ", size-1))
			_, _ = conn.Read(make([]byte, 1))
		})
	}
	for range 100 {
		require.NoError(b, c.restore(usual), "a usual review does not queue behind them")
	}
	callers.Wait()
	suite.Target(b, usageOf(b, g.Pods[0].Process).peakMiB, "peak-MiB", 256)
}
