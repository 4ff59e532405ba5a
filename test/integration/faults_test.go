package integration

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
)

// stream sends a steady stream of strips to two MachineSets, and of ordinary updates to two others.
type stream struct {
	*guard
	sets    []client.Object
	stop    func()
	decided atomic.Int64

	mu            sync.Mutex
	answers       map[string]policy.Decision // by the strip's field manager
	failedUpdates []error
	failedStrips  []error
	updates, lost int
}

func startStream(g *guard) *stream {
	s := &stream{guard: g, answers: map[string]policy.Decision{}}
	running, cancel := context.WithTimeout(ctx, 3*time.Minute)
	var group sync.WaitGroup
	s.stop = func() { cancel(); group.Wait() }
	g.t.Cleanup(s.stop)
	for i := range 4 {
		set := g.machineSet(finalizer)
		s.sets = append(s.sets, set)
		group.Go(func() {
			wait.UntilWithContext(running, func(context.Context) { s.send(set.DeepCopy(), i%2 == 0) }, 40*time.Millisecond)
		})
	}
	return s
}

func (s *stream) send(set client.Object, strips bool) {
	id, patch := unique("update"), merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, names.Load()))
	if strips {
		id, patch = unique("strip"), strip
	}
	err := s.Plane.Patch(ctx, set, patch, client.FieldOwner(id))

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && !slices.Contains(set.GetFinalizers(), finalizer) {
		s.lost++
	}
	switch {
	case !strips && err != nil:
		s.failedUpdates = append(s.failedUpdates, err)
	case !strips:
		s.updates++
	case err == nil:
		s.answers[id] = policy.Restored
	case strings.Contains(err.Error(), "denied the request"):
		s.answers[id] = policy.Denied
	default:
		s.failedStrips = append(s.failedStrips, err)
	}
	s.decided.Store(int64(len(s.answers)))
}

// await waits until ten more strips have met a decision.
func (s *stream) await() {
	s.t.Helper()
	target := s.decided.Load() + 10
	awaitEqual(s.t, true, func() bool { return s.decided.Load() >= target })
}

// check stops the stream, and requires that no finalizer and no audit line was lost, and that no update failed.
func (s *stream) check(excused func(error) bool) {
	s.t.Helper()
	s.stop()
	unlogged := maps.Clone(s.answers)
	for _, r := range s.audit() {
		if unlogged[r.FieldManager] == r.Decision {
			delete(unlogged, r.FieldManager)
		}
		// A loss whose reply never came would show as a repair.
		if r.Decision == policy.Injected || r.Decision == audit.Backfilled {
			s.lost += len(slices.DeleteFunc(slices.Clone(s.sets), func(set client.Object) bool { return set.GetUID() != r.UID }))
		}
	}
	for _, set := range s.sets {
		require.Contains(s.t, s.stored(set), finalizer)
	}
	s.t.Logf("%d strips decided, %d failed closed, %d updates", len(s.answers), len(s.failedStrips), s.updates)
	require.Positive(s.t, s.updates)
	require.Zero(s.t, s.lost, "finalizers lost")
	require.Empty(s.t, slices.DeleteFunc(s.failedUpdates, excused), "ordinary updates failed")
	require.Empty(s.t, unlogged, "decisions with no audit line")
}

func never(error) bool { return false }

func TestOneReplicaIsKilledAndAnotherHangs(t *testing.T) {
	t.Parallel()
	g := install(t, "webhook: {timeoutSeconds: 1}")
	g.start()
	s := startStream(g)
	s.await()
	g.pods[0].Kill() // Its endpoint lingers.
	s.await()
	g.pods[0].SetEndpoint(false)

	g.start()
	g.pods[1].Signal(syscall.SIGSTOP) // The kernel still accepts its connections.
	s.await()
	g.pods[1].Signal(syscall.SIGCONT)
	s.await()
	s.check(never)
}

// roll replaces each replica in turn, as a Deployment does.
func (s *stream) roll(old ...*plane.Pod) (fresh []*plane.Pod) {
	s.t.Helper()
	for _, pod := range old {
		fresh = append(fresh, s.start())
		require.NoError(s.t, pod.Terminate())
		s.await()
	}
	return fresh
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	g := install(t, "shutdownDelaySeconds: 1")
	g.start()
	s := startStream(g)
	s.await()
	s.roll(g.pods...)
	s.check(never)
	require.Empty(t, s.failedStrips)
	require.NotContains(t, slices.Collect(maps.Values(s.answers)), policy.Denied)
}

func TestInstallUpgradeRollbackUninstall(t *testing.T) {
	t.Parallel()
	g := installOn(t, shared)
	s := startStream(g) // The entries come before the first pod, as in a real install.
	awaitEqual(t, true, func() bool { s.mu.Lock(); defer s.mu.Unlock(); return len(s.failedStrips) > 0 && s.updates > 0 })
	pods := []*plane.Pod{g.start()}
	s.await()

	probe := g.machineSet(finalizer, "cluster.x-k8s.io/machineset")
	g.upgrade("mode: deny", "rules: {machinesets-core: {enabled: true}, machinedeployments: {enabled: false}}")
	s.await()
	pods = s.roll(pods...)
	require.ErrorContains(t, shared.Patch(ctx, probe, merge(`{"metadata":{"finalizers":["`+finalizer+`"]}}`)), `rule "machinesets-core"`)

	_, err := g.Helm("rollback")
	require.NoError(t, err)
	s.await()
	pods = s.roll(pods...)
	require.NoError(t, shared.Patch(ctx, probe, strip))
	require.Equal(t, []string{finalizer}, probe.GetFinalizers())
	s.check(never)

	// Strips are meant to work after an uninstall, so only updates go on through it.
	done := make(chan error, 1)
	go func() { _, err := g.Helm("uninstall"); done <- err }()
	require.NoError(t, pods[0].Terminate())
	awaitEqual(t, 1, func() int {
		require.NoError(t, shared.Patch(ctx, probe, merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, names.Add(1)))))
		return len(done)
	})
	require.NoError(t, <-done)
	require.NoError(t, shared.Patch(ctx, probe, strip))
	require.Empty(t, probe.GetFinalizers())
}

// serveWebhook runs someone else's webhook on loopback, and returns the clientConfig that reaches it.
func serveWebhook(t testing.TB, handle func(admission.Request) admission.Response) string {
	t.Helper()
	server := httptest.NewUnstartedServer(&admission.Webhook{
		Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response { return handle(req) }),
	})
	pair := issue(t, time.Hour, "127.0.0.1")
	cert, err := tls.X509KeyPair(pair["tls.crt"], pair["tls.key"])
	require.NoError(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, base64.StdEncoding.EncodeToString(shared.CA.PEM))
}

// register adds a webhook, ordered after ours, to the guard's namespace.
func (g *guard) register(kind, clientConfig, rest string) {
	g.t.Helper()
	configuration := plane.Object(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration,
		metadata: {name: %s}, webhooks: [{name: other.webhook.test, admissionReviewVersions: [v1], sideEffects: None,
		namespaceSelector: {matchLabels: {guard: %s}}, clientConfig: %s, %s}]}`, kind, unique("zz"), g.Name, clientConfig, rest))
	require.NoError(g.t, shared.Create(ctx, configuration))
	g.t.Cleanup(func() { require.NoError(g.t, shared.Delete(ctx, configuration)) })
	require.NoError(g.t, shared.AwaitWebhooks())
}

func TestALaterMutatorStrips(t *testing.T) {
	t.Parallel()
	for reinvocation, want := range map[string]policy.Decision{"Never": policy.Restored, "IfNeeded": policy.Denied} {
		t.Run(reinvocation, func(t *testing.T) {
			t.Parallel()
			g := install(t)
			g.register("Mutating", serveWebhook(t, func(req admission.Request) admission.Response {
				var options struct{ FieldManager string }
				if json.Unmarshal(req.Options.Raw, &options) != nil || !strings.HasPrefix(options.FieldManager, "strip") {
					return admission.Allowed("")
				}
				return admission.Patched("", jsonpatch.NewOperation("add", "/metadata/finalizers", []string{}))
			}), "reinvocationPolicy: "+reinvocation+
				", rules: [{apiGroups: [cluster.x-k8s.io], apiVersions: ['*'], resources: [machinesets], operations: [UPDATE]}]")
			s := startStream(g)
			s.await()
			s.check(never)
			require.Equal(t, []policy.Decision{want}, slices.Compact(slices.Collect(maps.Values(s.answers))))

			// If it strips from a write that was ordinary, our mutator was never called, and so is not called again.
			set := g.machineSet(finalizer)
			require.ErrorContains(t, shared.Patch(ctx, set, merge(`{"spec":{"replicas":7}}`), client.FieldOwner("stripped")), "a later webhook")
			require.Equal(t, []string{"denied not-restored"}, g.decisions(set))
		})
	}
}
