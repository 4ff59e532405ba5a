package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
)

const objects = "topology_guard_objects"

func (g *guard) awaitFinalizer(obj client.Object) {
	g.t.Helper()
	awaitEqual(g.t, true, func() bool { return slices.Contains(g.stored(obj), finalizer) })
}

func TestBackfill(t *testing.T) {
	t.Parallel()
	// With no replica yet, nothing is injected.
	g := installOn(t, shared, "backfill: {stuckAfter: 1ms}")
	elsewhere := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: unique("elsewhere")}}
	require.NoError(t, shared.Create(ctx, elsewhere))
	create := func(namespace, words string) client.Object {
		obj := variants[0].object(namespace, unique("old"), words, 1)
		require.NoError(t, shared.Create(ctx, obj))
		return obj
	}
	dying, moving, foreign, outside := create(g.Name, "owned"), create(g.Name, "owned moving"), create(g.Name, ""), create(elsewhere.Name, "owned")
	require.NoError(t, shared.Delete(ctx, dying))
	g.terminating()
	missing := create(g.Name, "owned")

	g.start()
	g.start()
	g.awaitFinalizer(missing)
	require.Equal(t, []string{"test.io/a", "test.io/z", finalizer}, missing.GetFinalizers())
	g.awaitMetric(2, objects, `rule="machinesets"`, `state="protected"`)
	require.Equal(t, 1, g.metric(objects, `state="stuck"`))
	require.Zero(t, g.metric(objects, `state="missing"`))
	for _, obj := range []client.Object{dying, moving, foreign, outside} {
		require.NotContains(t, g.stored(obj), finalizer)
	}
	awaitEqual(t, "backfilled missing", func() string { return strings.Join(g.decisions(missing), ",") })

	// A release on a live object does not last.
	require.NoError(t, shared.Patch(ctx, missing, merge(`{"metadata":{"annotations":{"topology-guard.io/release":"x"},"finalizers":null}}`)))
	g.awaitFinalizer(missing)

	require.NoError(t, shared.Patch(ctx, elsewhere, merge(`{"metadata":{"labels":{"guard":"`+g.Name+`"}}}`)))
	g.awaitFinalizer(outside)
	require.Zero(t, g.metric("topology_guard_errors_total"))
}

func TestBackfillIsRateLimited(t *testing.T) {
	t.Parallel()
	g := installOn(t, shared)
	inParallel(t, 60, func(int) error {
		return shared.Create(ctx, plane.Object(plane.WorkerYAML("MachineSet", g.Name, unique("old"))))
	})
	started := time.Now()
	g.start()
	awaitEqual(t, 60, func() int { return len(g.audit()) })
	require.Greater(t, g.audit()[59].Time.Sub(started), 2*time.Second, "twenty at once, and then twenty a second")
}

func TestBackfillLosesNoRace(t *testing.T) {
	t.Parallel()
	g, proxy := installOn(t, shared), newProxy(t)
	set := g.machineSet()
	var once sync.Once
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPatch { // Someone adds a finalizer just ahead of the patch.
			once.Do(func() { _ = shared.Patch(ctx, set.DeepCopy(), merge(`{"metadata":{"finalizers":["test.io/racer"]}}`)) })
		}
		forward.ServeHTTP(w, r)
	})
	g.startVia(proxy.Config)
	g.awaitFinalizer(set)
	require.Equal(t, []string{"test.io/racer", finalizer}, set.GetFinalizers())
}

func TestBackfillOnlyCountsInAuditMode(t *testing.T) {
	t.Parallel()
	g, proxy := installOn(t, shared, "mode: audit"), newProxy(t)
	g.startVia(proxy.Config)
	set := g.machineSet()
	g.awaitMetric(1, objects, `state="missing"`)
	g.machineSet(finalizer)
	g.awaitMetric(1, objects, `state="protected"`)
	require.Empty(t, g.stored(set))
	require.Empty(t, proxy.Requests("PATCH"))
}

// One cluster goes from empty to guarded, and then loses its API server.
func TestFromAnEmptyCluster(t *testing.T) {
	t.Parallel()
	p := ownPlane(t)

	results, err := doctorOf(t, p)
	require.Error(t, err)
	requireResult(t, results, "installation warning .*preflight")
	requireResult(t, results, "cert-manager warning .*tls.source")
	requireResult(t, results, "coverage failed machinesets.cluster.x-k8s.io: not served")
	_, err = cli(t, p, "release", "pod/x", "--reason=x").Run()
	require.ErrorContains(t, err, "not installed")

	g := installOn(t, p)
	pod := g.start() // It is ready, though neither its rules' CRDs nor its children's exist.
	awaitEqual(t, 2, func() int { return strings.Count(pod.Stderr(), "Waiting for the resource") })
	pod.SetEndpoint(false)
	require.NoError(t, p.InstallClusterAPI("machinesets"))
	set := g.machineSet()
	require.Empty(t, set.GetFinalizers())
	g.awaitFinalizer(set)
	require.Zero(t, g.metric("topology_guard_errors_total"))
	require.NotContains(t, pod.Stderr(), `"level":"error"`)
	pod.SetEndpoint(true)

	// With one installation, the tools need no flag to find it.
	results, _ = doctorOf(t, p)
	requireResult(t, results, fmt.Sprintf("installation ok %s/%[1]s", g.Name))

	s := startStream(g)
	s.await()
	p.KillAPIServer()
	_, err = plane.Get(http.DefaultClient, pod.Health+"/readyz")
	require.NoError(t, err, "readiness does not depend on the API server")
	require.NoError(t, p.StartAPIServer())
	s.await()
	s.check(func(err error) bool { return !strings.Contains(err.Error(), "webhook") }) // It was down, after all.
}
