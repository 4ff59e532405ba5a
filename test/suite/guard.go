package suite

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/test/plane"
)

// Guard is a release of the chart, and the namespace of the same name that it guards.
type Guard struct {
	*plane.Release
	t    testing.TB
	Pods []*plane.Pod
	// NodeLog, if set, returns the audit records of pods that a real kubelet runs.
	NodeLog func() []audit.Record
}

// Install installs the chart on the shared plane, and starts one replica.
func Install(t testing.TB, values ...string) *Guard {
	t.Helper()
	g := InstallOn(t, Shared, values...)
	g.Start()
	return g
}

// InstallOn starts no replica.
func InstallOn(t testing.TB, p *plane.Plane, values ...string) *Guard {
	t.Helper()
	g := Prepare(t, p)
	g.Install(values...)
	return g
}

// Install runs helm install.
func (g *Guard) Install(values ...string) {
	g.t.Helper()
	require.NoError(g.t, g.Release.Install(append([]string{Confine(g.Name)}, values...)...))
}

// Adopt returns the Guard of a release that the test manages by itself.
func Adopt(t testing.TB, r *plane.Release) *Guard { return &Guard{Release: r, t: t} }

// Prepare makes the namespace of a release that is yet to be installed. There, "oncall" may release and "mover" may
// hand over.
func Prepare(t testing.TB, p *plane.Plane) *Guard {
	t.Helper()
	name := Unique("guard")
	require.NoError(t, p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"guard": name}}}))
	for user, role := range map[string]string{"oncall": name + "-release", "mover": "mover"} {
		require.NoError(t, p.Create(ctx, plane.Object(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
			metadata: {namespace: %s, name: %s}, roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: User, name: %[2]s}]}`, name, user, role))))
	}
	g := Adopt(t, p.NewRelease(name))
	t.Cleanup(func() {
		for _, pod := range g.Pods {
			pod.Kill()
			require.NotContains(t, pod.Stderr(), "DATA RACE")
			if t.Failed() {
				t.Logf("service log:\n%s", pod.Stderr())
			}
		}
		// With its Deployment left, the release would count as switched off.
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name}}
		require.NoError(t, client.IgnoreNotFound(p.Delete(ctx, deployment)))
		for _, configuration := range Configurations(name) {
			require.NoError(t, client.IgnoreNotFound(p.Delete(ctx, configuration)))
		}
	})
	return g
}

// Confine returns the values that limit a release to its own namespace.
func Confine(name string) string {
	return "webhook: {namespaceSelector: {matchLabels: {guard: " + name + "}}}"
}

// Configurations returns the mutating and the validating configuration, with only their names.
func Configurations(name string) []client.Object {
	return []client.Object{
		&registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}},
		&registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}},
	}
}

// Start starts a replica.
func (g *Guard) Start() *plane.Pod {
	g.t.Helper()
	return g.StartVia(g.Plane.Config)
}

// StartVia starts a replica that reaches the API server at another address.
func (g *Guard) StartVia(via *rest.Config, args ...string) *plane.Pod {
	g.t.Helper()
	pod, err := g.StartPodVia(via, args...)
	require.NoError(g.t, err)
	g.Pods = append(g.Pods, pod)
	return pod
}

// Restart replaces the newest replica, and returns its successor.
func (g *Guard) Restart() *plane.Pod {
	g.t.Helper()
	old := g.Pods[len(g.Pods)-1]
	fresh := g.Start()
	require.NoError(g.t, old.Terminate())
	return fresh
}

// Upgrade runs helm upgrade with these values alone, and leaves the replicas as they are.
func (g *Guard) Upgrade(values ...string) {
	g.t.Helper()
	require.NoError(g.t, g.Release.Upgrade(append([]string{Confine(g.Name)}, values...)...))
}

// DropFilters makes the API server call the mutator and the guard for every write in the namespace. The guard then
// records each release too. The other webhooks trust their filters, and so keep them.
func (g *Guard) DropFilters() {
	g.t.Helper()
	for _, kind := range []string{"Mutating", "Validating"} {
		configuration := plane.Object("{apiVersion: admissionregistration.k8s.io/v1, kind: " + kind + "WebhookConfiguration}")
		require.NoError(g.t, g.Plane.Get(ctx, client.ObjectKey{Name: g.Name}, configuration))
		for _, entry := range configuration.Object["webhooks"].([]any) {
			if fields := entry.(map[string]any); regexp.MustCompile(`\.(mutate|guard)\.`).MatchString(fields["name"].(string)) {
				delete(fields, "matchConditions")
				delete(fields, "objectSelector")
			}
		}
		require.NoError(g.t, g.Plane.Update(ctx, configuration))
	}
	require.NoError(g.t, g.Plane.AwaitWebhooks())
}

// Audit returns the records of every replica that there has been.
func (g *Guard) Audit() (records []audit.Record) {
	g.t.Helper()
	if g.NodeLog != nil {
		return g.NodeLog()
	}
	for _, pod := range g.Pods {
		more, err := pod.Audit()
		require.NoError(g.t, err)
		records = append(records, more...)
	}
	return records
}

// Decisions returns "decision reason" for each record about the object.
func (g *Guard) Decisions(obj client.Object) (words []string) {
	g.t.Helper()
	for _, r := range g.Audit() {
		if r.Name == obj.GetName() {
			words = append(words, fmt.Sprint(r.Decision, " ", r.Reason))
		}
	}
	return words
}

// Metric adds up a metric of the newest replica.
func (g *Guard) Metric(name string, labels ...string) int {
	g.t.Helper()
	value, err := g.Pods[len(g.Pods)-1].Metric(name, labels...)
	require.NoError(g.t, err)
	return int(value)
}

// AwaitMetric waits until Metric has the value.
func (g *Guard) AwaitMetric(want int, name string, labels ...string) {
	g.t.Helper()
	AwaitEqual(g.t, want, func() int { return g.Metric(name, labels...) })
}

// AwaitCounted is for a counter that one delete may raise twice, as it can be admitted twice.
func (g *Guard) AwaitCounted(name string, labels ...string) {
	g.t.Helper()
	AwaitEqual(g.t, true, func() bool { return g.Metric(name, labels...) > 0 })
}
