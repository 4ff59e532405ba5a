package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/test/plane"
)

const (
	finalizer  = plane.MachineSetFinalizer
	noBackfill = "backfill: {enabled: false}"
	calls      = "controller_runtime_webhook_requests_total"
)

var (
	ctx   = context.Background()
	names atomic.Int64
	strip = merge(`{"metadata":{"finalizers":null}}`)
)

func unique(prefix string) string { return fmt.Sprint(prefix, "-", names.Add(1)) }

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

// guard is a release of the chart, and the namespace of the same name that it guards.
type guard struct {
	*plane.Release
	t    testing.TB
	pods []*plane.Pod
}

// install installs the chart on the shared plane, and starts one replica.
func install(t testing.TB, values ...string) *guard {
	t.Helper()
	g := installOn(t, shared, values...)
	g.start()
	return g
}

// installOn starts no replica. In the namespace, "oncall" may release and "mover" may hand over.
func installOn(t testing.TB, p *plane.Plane, values ...string) *guard {
	t.Helper()
	name := unique("guard")
	require.NoError(t, p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"guard": name}}}))
	for user, role := range map[string]string{"oncall": name + "-release", "mover": "mover"} {
		require.NoError(t, p.Create(ctx, plane.Object(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
			metadata: {namespace: %s, name: %s}, roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: User, name: %[2]s}]}`, name, user, role))))
	}
	g := &guard{t: t}
	t.Cleanup(func() {
		for _, pod := range g.pods {
			pod.Kill()
			require.NotContains(t, pod.Stderr(), "DATA RACE")
			if t.Failed() {
				t.Logf("service log:\n%s", pod.Stderr())
			}
		}
		for _, configuration := range configurations(name) {
			require.NoError(t, client.IgnoreNotFound(p.Delete(ctx, configuration)))
		}
	})
	var err error
	g.Release, err = p.Install(name, append([]string{confine(name)}, values...)...)
	require.NoError(t, err)
	return g
}

func confine(name string) string {
	return "webhook: {namespaceSelector: {matchLabels: {guard: " + name + "}}}"
}

func configurations(name string) []client.Object {
	return []client.Object{
		&registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}},
		&registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}},
	}
}

// ownPlane is for a test that needs a cluster with nothing in it, or breaks it.
func ownPlane(t testing.TB, apiArgs ...string) *plane.Plane {
	t.Helper()
	p, err := plane.Start(apiArgs...)
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	return p
}

func (g *guard) start() *plane.Pod {
	g.t.Helper()
	return g.startVia(g.Plane.Config)
}

func (g *guard) startVia(via *rest.Config, args ...string) *plane.Pod {
	g.t.Helper()
	pod, err := g.StartPodVia(via, args...)
	require.NoError(g.t, err)
	g.pods = append(g.pods, pod)
	return pod
}

func (g *guard) upgrade(values ...string) {
	g.t.Helper()
	require.NoError(g.t, g.Upgrade(append([]string{confine(g.Name)}, values...)...))
}

// dropFilters makes the API server call the service for every write in the namespace.
func (g *guard) dropFilters() {
	g.t.Helper()
	for _, kind := range []string{"Mutating", "Validating"} {
		configuration := plane.Object("{apiVersion: admissionregistration.k8s.io/v1, kind: " + kind + "WebhookConfiguration}")
		require.NoError(g.t, g.Plane.Get(ctx, client.ObjectKey{Name: g.Name}, configuration))
		for _, entry := range configuration.Object["webhooks"].([]any) {
			delete(entry.(map[string]any), "matchConditions")
			delete(entry.(map[string]any), "objectSelector")
		}
		require.NoError(g.t, g.Plane.Update(ctx, configuration))
	}
	require.NoError(g.t, g.Plane.AwaitWebhooks())
}

// machineSet creates a topology-owned MachineSet.
func (g *guard) machineSet(finalizers ...string) *unstructured.Unstructured {
	g.t.Helper()
	set := plane.Object(plane.WorkerYAML("MachineSet", g.Name, unique("set")))
	set.SetFinalizers(finalizers)
	require.NoError(g.t, g.Plane.Create(ctx, set))
	return set
}

// terminating creates a protected MachineSet, and deletes it.
func (g *guard) terminating(others ...string) *unstructured.Unstructured {
	g.t.Helper()
	set := g.machineSet(append(others, finalizer)...)
	require.NoError(g.t, g.Plane.Delete(ctx, set))
	return set
}

// stored returns the finalizers that the API server holds.
func (g *guard) stored(obj client.Object) []string {
	g.t.Helper()
	require.NoError(g.t, g.Plane.Get(ctx, client.ObjectKeyFromObject(obj), obj))
	return obj.GetFinalizers()
}

func (g *guard) audit() (records []audit.Record) {
	g.t.Helper()
	for _, pod := range g.pods {
		more, err := pod.Audit()
		require.NoError(g.t, err)
		records = append(records, more...)
	}
	return records
}

// decisions returns "decision reason" for each record about the object.
func (g *guard) decisions(obj client.Object) (words []string) {
	g.t.Helper()
	for _, r := range g.audit() {
		if r.Name == obj.GetName() {
			words = append(words, fmt.Sprint(r.Decision, " ", r.Reason))
		}
	}
	return words
}

func (g *guard) metric(name string, labels ...string) int {
	g.t.Helper()
	value, err := g.pods[len(g.pods)-1].Metric(name, labels...)
	require.NoError(g.t, err)
	return int(value)
}

func (g *guard) awaitMetric(want int, name string, labels ...string) {
	g.t.Helper()
	awaitEqual(g.t, want, func() int { return g.metric(name, labels...) })
}

// awaitCounted is for a counter that one delete may raise twice, as it can be admitted twice.
func (g *guard) awaitCounted(name string, labels ...string) {
	g.t.Helper()
	awaitEqual(g.t, true, func() bool { return g.metric(name, labels...) > 0 })
}

func await(t testing.TB, check func() error) {
	t.Helper()
	require.NoError(t, plane.Await(check))
}

func awaitEqual[T comparable](t testing.TB, want T, get func() T) {
	t.Helper()
	await(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

// user is a client that keeps the warnings that it gets from the guard.
type user struct {
	client.WithWatch
	mu       sync.Mutex
	warnings []string
}

func as(t testing.TB, name string, groups ...string) *user {
	t.Helper()
	u, config := &user{}, shared.As(name, groups...)
	config.WarningHandlerWithContext = u
	var err error
	u.WithWatch, err = plane.NewClient(config)
	require.NoError(t, err)
	return u
}

func (u *user) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if strings.HasPrefix(text, "topology-guard") {
		u.warnings = append(u.warnings, text)
	}
}

// heard returns the warnings since it was last called.
func (u *user) heard() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	warnings := slices.Clone(u.warnings)
	u.warnings = nil
	return warnings
}

func newProxy(t testing.TB) *plane.Proxy {
	t.Helper()
	proxy, err := shared.NewProxy()
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// cli returns a command of the real binary.
func cli(t testing.TB, p *plane.Plane, args ...string) plane.Command {
	t.Helper()
	binary, err := plane.Binary()
	require.NoError(t, err)
	return p.Command(binary, args...)
}

// inParallel calls do for 0 to n-1, from eight goroutines.
func inParallel(t testing.TB, n int, do func(i int) error) {
	t.Helper()
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	require.NoError(t, group.Wait())
}
