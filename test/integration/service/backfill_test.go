package service

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestBackfill(t *testing.T) {
	t.Parallel()
	// With no replica yet, nothing is injected.
	g := suite.InstallOn(t, suite.Shared, suite.Injecting, "backfill: {stuckAfter: 1ms}")
	elsewhere := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: suite.Unique("elsewhere")}}
	require.NoError(t, suite.Shared.Create(ctx, elsewhere))
	create := func(namespace, words string) client.Object {
		obj := suite.Variants[0].Object(namespace, suite.Unique("old"), words, 1)
		require.NoError(t, suite.Shared.Create(ctx, obj))
		return obj
	}
	dying, moving, foreign, outside := create(g.Name, "owned"), create(g.Name, "owned moving"), create(g.Name, ""), create(elsewhere.Name, "owned")
	require.NoError(t, suite.Shared.Terminate(dying))
	g.Terminating()
	missing := create(g.Name, "owned")

	g.Start()
	g.Start()
	g.AwaitFinalizer(missing)
	require.Equal(t, []string{"test.io/a", "test.io/z", suite.Finalizer}, missing.GetFinalizers())
	g.AwaitMetric(2, suite.Objects, `rule="machinesets"`, `state="protected"`)
	require.Equal(t, 1, g.Metric(suite.Objects, `state="stuck"`))
	require.Zero(t, g.Metric(suite.Objects, `state="missing"`))
	for _, obj := range []client.Object{dying, moving, foreign, outside} {
		require.NotContains(t, g.Stored(obj), suite.Finalizer)
	}
	suite.AwaitEqual(t, "backfilled missing", func() string { return strings.Join(g.Decisions(missing), ",") })

	// A release on a live object does not last.
	require.NoError(t, suite.Shared.Patch(ctx, missing, suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/release":"x"},"finalizers":null}}`)))
	g.AwaitFinalizer(missing)

	require.NoError(t, suite.Shared.Patch(ctx, elsewhere, suite.Merge(`{"metadata":{"labels":{"guard":"`+g.Name+`"}}}`)))
	g.AwaitFinalizer(outside)
	require.Zero(t, g.Metric("topology_guard_errors_total"))
}

func TestByDefaultBackfillAddsNothing(t *testing.T) {
	t.Parallel()
	g := suite.InstallOn(t, suite.Shared)
	bare := g.MachineSet()
	g.MachineSet(suite.Finalizer)
	g.Start()
	g.AwaitMetric(1, suite.Objects, `state="protected"`)
	require.Zero(t, g.Metric(suite.Objects, `state="missing"`))
	require.Empty(t, g.Stored(bare))
}

func TestBackfillIsRateLimited(t *testing.T) {
	t.Parallel()
	g := suite.InstallOn(t, suite.Shared, suite.Injecting, "backfill: {patchesPerSecond: 5}")
	suite.InParallel(t, 20, func(int) error {
		return suite.Shared.Create(ctx, plane.Object(plane.WorkerYAML("MachineSet", g.Name, suite.Unique("old"))))
	})
	started := time.Now()
	g.Start()
	suite.AwaitEqual(t, 20, func() int { return len(g.Audit()) })
	require.Greater(t, g.Audit()[19].Time.Sub(started), 3*time.Second, "five at once, and then five a second")
}

func TestBackfillLosesNoRace(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared, suite.Injecting), suite.NewProxy(t)
	set := g.MachineSet()
	raced := set.DeepCopy()
	var once sync.Once
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPatch { // Someone adds a finalizer just ahead of the patch.
			once.Do(func() {
				_ = suite.Shared.Patch(ctx, raced, suite.Merge(`{"metadata":{"finalizers":["test.io/racer"]}}`))
			})
		}
		forward.ServeHTTP(w, r)
	})
	g.StartVia(proxy.Config)
	g.AwaitFinalizer(set)
	require.Equal(t, []string{"test.io/racer", suite.Finalizer}, set.GetFinalizers())
}

func TestBackfillStartsAgainWhenAPageHasExpired(t *testing.T) {
	t.Parallel()
	const objects = 120 // A page holds 100.
	g, proxy := suite.InstallOn(t, suite.Shared, "{mode: audit, rules: {machinesets: {inject: true, selector: {matchLabels: {paged: 'true'}}}}}"), suite.NewProxy(t)
	suite.InParallel(t, objects, func(int) error {
		set := plane.Object(plane.WorkerYAML("MachineSet", g.Name, suite.Unique("old")))
		set.SetLabels(map[string]string{plane.OwnedLabel: "", "paged": "true"})
		return suite.Shared.Create(ctx, set)
	})
	var expired atomic.Bool
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"): // As a server with no streaming lists answers.
			w.WriteHeader(http.StatusUnprocessableEntity)
		case strings.HasSuffix(r.URL.Path, "/machinesets") && query.Has("continue") && !expired.Swap(true):
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusGone)
			_, _ = io.WriteString(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}`)
		default:
			forward.ServeHTTP(w, r)
		}
	})
	g.StartVia(proxy.Config)
	suite.AwaitEqual(t, true, func() bool { return g.Metric(suite.Objects, `state="missing"`) > 0 })
	require.True(t, expired.Load())
	require.Equal(t, objects, g.Metric(suite.Objects, `state="missing"`))
}

func TestBackfillOnlyCountsInAuditMode(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared, suite.Injecting, "mode: audit"), suite.NewProxy(t)
	g.StartVia(proxy.Config)
	set := g.MachineSet()
	g.AwaitMetric(1, suite.Objects, `state="missing"`)
	g.MachineSet(suite.Finalizer)
	g.AwaitMetric(1, suite.Objects, `state="protected"`)
	require.Empty(t, g.Stored(set))
	require.Empty(t, proxy.Requests("PATCH"))
}

// One cluster goes from empty to guarded, and then loses its API server.
func TestFromAnEmptyCluster(t *testing.T) {
	t.Parallel()
	p := suite.OwnPlane(t)

	results, err := suite.DoctorOf(t, p)
	require.Error(t, err)
	suite.RequireResult(t, results, "installation warning .*preflight")
	suite.RequireResult(t, results, "cert-manager warning .*tls.source")
	suite.RequireResult(t, results, "coverage failed machinesets.cluster.x-k8s.io: not served")
	_, err = suite.CLI(t, p, "why", "namespace/default").Run()
	require.NoError(t, err, "it needs neither an installation nor Cluster API")

	g := suite.InstallOn(t, p, suite.Injecting)
	pod := g.Start() // It is ready, though neither its rules' CRDs nor its children's exist.
	suite.AwaitEqual(t, 4, func() int { return strings.Count(pod.Stderr(), "Waiting for the resource") })
	pod.SetEndpoint(false)
	require.NoError(t, p.InstallClusterAPI("machinesets"))
	set := g.MachineSet()
	require.Empty(t, set.GetFinalizers())
	g.AwaitFinalizer(set)
	require.Zero(t, g.Metric("topology_guard_errors_total"))
	require.NotContains(t, pod.Stderr(), `"level":"error"`)
	pod.SetEndpoint(true)

	// With one installation, the tools need no flag to find it.
	results, _ = suite.DoctorOf(t, p)
	suite.RequireResult(t, results, fmt.Sprintf("installation ok %s/%[1]s", g.Name))

	s := suite.StartStream(g)
	s.Await()
	p.KillAPIServer()
	_, err = plane.Get(http.DefaultClient, pod.Health+"/readyz")
	require.NoError(t, err, "readiness does not depend on the API server")
	require.NoError(t, p.StartAPIServer())
	s.Await()
	s.Check(func(err error) bool { return !strings.Contains(err.Error(), "webhook") }) // It was down, after all.
}
