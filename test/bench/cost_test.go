//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/service/server"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func BenchmarkBinarySize(b *testing.B) {
	info, err := os.Stat(suite.CLI(b, suite.Shared).Program)
	require.NoError(b, err)
	suite.Target(b, float64(info.Size())/1e6, "MB", 50)
}

// The CPU time of both whole processes, so TLS, the audit line, metrics and Events are all in it.
func BenchmarkRestoreCPU(b *testing.B) {
	body, g := encode(b, stripReview(b), nil), suite.Install(b)
	program, err := plane.Build("./test/baseline")
	require.NoError(b, err)
	address := plane.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	baseline, err := suite.Shared.Spawn(nil, program, port, g.Pods[0].CertDir)
	require.NoError(b, err)
	defer baseline.Kill()

	processes := []*plane.Process{g.Pods[0].Process, baseline}
	callers := []caller{newCaller(g.Pods[0]), {newCaller(g.Pods[0]).Client, "https://" + address}}
	suite.Await(b, func() error { return callers[1].restore(body) })
	const rounds, each = 20, 500
	var seconds [2]float64
	for range rounds {
		for i, c := range callers {
			seconds[i] -= usageOf(b, processes[i]).cpuSeconds
			for range each {
				require.NoError(b, c.restore(body))
			}
			seconds[i] += usageOf(b, processes[i]).cpuSeconds
		}
	}
	require.Len(b, g.Audit(), rounds*each)
	suite.Figure(b, float64(len(body)), "review-bytes")
	suite.Figure(b, seconds[0]/(rounds*each)*1e6, "µs")
	suite.Figure(b, seconds[1]/(rounds*each)*1e6, "baseline-µs")
	suite.Target(b, seconds[0]/seconds[1], "x-baseline", 0.35)
}

// A lone strip pays for a TLS handshake, as its connection is not kept. One in a burst does not.
func BenchmarkStripLatency(b *testing.B) {
	g := suite.Install(b, suite.NoBackfill)
	set, err := realisticSet(g)
	require.NoError(b, err)
	strip := suite.Merge(`{"metadata":{"finalizers":["cluster.x-k8s.io/machineset"]}}`)
	median := func(count int, every time.Duration) float64 {
		var times []time.Duration
		for ticks := time.Tick(every); len(times) < count; <-ticks {
			times = append(times, suite.Timed(func() { require.NoError(b, suite.Shared.Patch(ctx, set, strip)) }))
		}
		return 1000 * suite.Median(times)
	}
	suite.Figure(b, median(100, 100*time.Millisecond), "lone-ms")
	suite.Figure(b, median(1000, time.Nanosecond), "in-a-burst-ms")
	require.Len(b, g.Audit(), 1100)
}

func BenchmarkOrdinaryUpdateLatency(b *testing.B) {
	b.Run("MachineSet", func(b *testing.B) { ordinaryUpdate(b, realisticSet, `{"spec":{"replicas":%d}}`) })
	b.Run("Machine", func(b *testing.B) { ordinaryUpdate(b, realisticMachine, `{"spec":{"minReadySeconds":%d}}`) })
	b.Run("Cluster", func(b *testing.B) {
		ordinaryUpdate(b, realisticCluster, `{"spec":{"topology":{"controlPlane":{"deletion":{"nodeDrainTimeoutSeconds":%d}}}}}`)
	})
}

// ordinaryUpdate sends each update to two API servers in turn, of which one has the chart. A machine's speed can swing by half
// within seconds, so longer turns would measure that.
func ordinaryUpdate(b *testing.B, create func(*suite.Guard) (*unstructured.Unstructured, error), update string) {
	const warmUp, rounds = 100, 3000 // The first updates compile the CEL.
	prepare := func() *suite.Guard {
		p := suite.OwnPlane(b)
		require.NoError(b, p.InstallClusterAPI("clusters", "machinesets", "machines"))
		return suite.Prepare(b, p)
	}
	guarded, bare := prepare(), prepare()
	guarded.Install("webhook: {namespaceSelector: null}", "selfTest: {enabled: false}")
	guarded.Start()

	updater := func(g *suite.Guard) func() {
		obj, err := create(g)
		require.NoError(b, err)
		return func() {
			require.NoError(b, g.Plane.Patch(ctx, obj, suite.Merge(fmt.Sprintf(update, suite.Serial.Add(1)))))
		}
	}
	updateGuarded, updateBare := updater(guarded), updater(bare)
	var with, without []time.Duration
	for range warmUp + rounds {
		with = append(with, suite.Timed(updateGuarded))
		without = append(without, suite.Timed(updateBare))
	}
	median, baseline := suite.Median(with[warmUp:]), suite.Median(without[warmUp:])
	suite.Figure(b, median*1e3, "ms")
	suite.Figure(b, baseline*1e3, "no-webhook-ms")
	suite.Target(b, median/baseline, "x-no-webhook", 1.10)
	suite.Target(b, float64(guarded.Metric(suite.Calls)), "calls", 0)
}

// workload is a write as the service sees it, in process: one call for each rule.
func workload(b *testing.B, rules, finalizers int, body func(finalizers []string) []byte) func() {
	text, paths := "rules:\n", []string(nil)
	var all []string
	for r := range rules {
		text += fmt.Sprintf("  r%d: {group: cluster.x-k8s.io, resource: machinesets, finalizers: [", r)
		for f := range finalizers {
			all = append(all, fmt.Sprintf("test.io/r%d-f%d", r, f))
			text += all[len(all)-1] + ","
		}
		text, paths = text+"]}\n", append(paths, fmt.Sprint("/mutate/r", r))
	}
	c, err := config.Parse([]byte(text))
	require.NoError(b, err)
	registry, mux, review := prometheus.NewRegistry(), http.NewServeMux(), body(all)
	failures := telemetry.NewErrors(logr.Discard(), registry)
	server.Routes{Config: c, Errors: failures, Recorder: telemetry.NewRecorder(io.Discard, c.Rules, nil, failures, registry)}.Register(mux.Handle)
	return func() {
		for _, path := range paths {
			w := httptest.NewRecorder()
			mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(review)))
			require.True(b, bytes.Contains(w.Body.Bytes(), []byte(`"patch":`)))
		}
	}
}

func BenchmarkScaling(b *testing.B) {
	req := stripReview(b)
	// grown strips every finalizer from an object that is about that many times the usual size.
	grown := func(times int) func([]string) []byte {
		return func(finalizers []string) []byte {
			return encode(b, req, func(obj *unstructured.Unstructured, old bool) {
				obj.SetManagedFields(slices.Repeat(obj.GetManagedFields(), times))
				obj.Object["more"] = slices.Repeat([]any{obj.Object["spec"], obj.Object["status"], obj.GetLabels(), obj.GetAnnotations()}, times-1)
				if obj.SetFinalizers(nil); old {
					obj.SetFinalizers(finalizers)
				}
			})
		}
	}
	size := func(times int) float64 { return float64(len(grown(times)(nil))) / float64(len(grown(1)(nil))) }
	usual := workload(b, 1, 1, grown(1))
	for _, tc := range []struct {
		name         string
		factor       float64
		small, large func()
	}{
		{"size-x10", size(11), usual, workload(b, 1, 1, grown(11))},
		{"size-x100", size(112), usual, workload(b, 1, 1, grown(112))},
		{"rules-x10", 10, usual, workload(b, 10, 1, grown(1))},
		{"finalizers-100-to-1000", 10, workload(b, 1, 100, grown(1)), workload(b, 1, 1000, grown(1))},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var times [2][]time.Duration
			var allocated [2]float64
			for range 200 {
				for i, work := range []func(){tc.small, tc.large} {
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					times[i] = append(times[i], suite.Timed(work))
					runtime.ReadMemStats(&after)
					allocated[i] += float64(after.TotalAlloc - before.TotalAlloc)
				}
			}
			const noise = 1.1
			suite.Figure(b, tc.factor, "x-input")
			suite.Target(b, suite.Median(times[1])/suite.Median(times[0]), "x-time", tc.factor*noise)
			suite.Target(b, allocated[1]/allocated[0], "x-memory", tc.factor*noise)
		})
	}
}
