package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const receipts = "topology_guard_receipts_total"

// newChild returns a pod as a controller in any language would make it.
func (g *guard) newChild(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: g.Name, Name: name, Labels: map[string]string{"topology-guard.io/expected": "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "owner", UID: "owner-uid", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}},
	}
}

func (g *guard) child(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	g.t.Helper()
	pod := g.newChild(name)
	for _, change := range changes {
		change(pod)
	}
	require.NoError(g.t, g.Plane.Create(ctx, pod))
	return pod
}

func (g *guard) receipts() []corev1.Event {
	g.t.Helper()
	events := &corev1.EventList{}
	require.NoError(g.t, g.Plane.List(ctx, events, client.InNamespace(g.Name), client.MatchingLabels{"topology-guard.io/receipt": "true"}))
	return events.Items
}

// refuseDeletes adds a webhook that refuses to delete any pod whose name starts with "set-".
func (g *guard) refuseDeletes() {
	g.t.Helper()
	g.register("Validating", serveWebhook(g.t, func(req admission.Request) admission.Response {
		return admission.ValidationResponse(!strings.HasPrefix(req.Name, "set-"), "refused")
	}), "rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [DELETE]}]")
}

func TestReceiptsAreForExactlyTheDeletedUIDs(t *testing.T) {
	t.Parallel()
	g, proxy := installOn(t, shared), newProxy(t)
	// The look at "reborn" waits until a successor has its name, and the look at "slow" never ends.
	reborn := make(chan struct{})
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/pods/reborn"):
			<-reborn
		case strings.HasSuffix(r.URL.Path, "/pods/slow"):
			<-r.Context().Done()
			return
		}
		forward.ServeHTTP(w, r)
	})
	g.startVia(proxy.Config)
	g.refuseDeletes()

	require.NoError(t, shared.Delete(ctx, g.child("slow")))
	for i := range 40 { // More than there are workers.
		require.Error(t, shared.Delete(ctx, g.child(fmt.Sprint("set-", i))))
	}
	require.NoError(t, shared.Delete(ctx, g.child("rehearsed"), client.DryRunAll))
	require.NoError(t, shared.Delete(ctx, g.child("orphan", func(p *corev1.Pod) { p.OwnerReferences = nil })))
	require.NoError(t, shared.Delete(ctx, g.child("unlabelled", func(p *corev1.Pod) { p.Labels = nil })))

	batch := func(p *corev1.Pod) { p.Labels["batch"] = "yes" }
	one, two, first := g.child("one", batch), g.child("two", batch), g.child("reborn")
	graceful := g.child("graceful", func(p *corev1.Pod) { p.Spec.NodeName = "node" })
	require.NoError(t, shared.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(g.Name), client.MatchingLabels{"batch": "yes"}))
	require.NoError(t, shared.Delete(ctx, graceful))
	require.NoError(t, shared.Delete(ctx, first))
	g.child("reborn")
	close(reborn)

	g.awaitMetric(4, receipts, `result="written"`)
	var got []string
	for _, event := range g.receipts() {
		require.Equal(t, "CreateExpectationCleared", event.Reason)
		require.Equal(t, corev1.ObjectReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Namespace: g.Name, Name: "owner", UID: "owner-uid"}, event.InvolvedObject)
		require.Equal(t, "receipt."+string(event.Related.UID), event.Name)
		got = append(got, fmt.Sprint(event.Related.Kind, event.Related.Name, event.Related.UID))
	}
	const either = "(deleted|terminating)" // Even a pod with no grace period has a deletionTimestamp for a moment.
	var want []string
	for pod, reason := range map[*corev1.Pod]string{one: either, two: either, graceful: "terminating", first: "replaced"} {
		want = append(want, fmt.Sprint("Pod", pod.Name, pod.UID))
		require.Regexp(t, "^cleared "+reason+"$", strings.Join(g.decisions(pod), ","))
	}
	require.ElementsMatch(t, want, got)
	g.awaitMetric(41, "topology_guard_receipts_queued") // the refused and the slow, which held nobody up
}

func TestTwoReplicasWriteOneReceipt(t *testing.T) {
	t.Parallel()
	g := install(t)
	pod := g.child("graceful", func(p *corev1.Pod) { p.Spec.NodeName = "node" })
	require.NoError(t, shared.Delete(ctx, pod))
	g.awaitMetric(1, receipts, `result="written"`)

	// The kubelet's own delete goes to the other replica.
	g.start()
	require.NoError(t, g.pods[0].Terminate())
	require.NoError(t, shared.Delete(ctx, pod, client.GracePeriodSeconds(0)))
	g.awaitCounted(receipts, `result="duplicate"`)
	require.Len(t, g.receipts(), 1)
	require.Equal(t, []string{"cleared terminating"}, g.decisions(pod))
}

func TestAReceiptWhoseReplyIsLostIsStillRecorded(t *testing.T) {
	t.Parallel()
	g, proxy, lost := installOn(t, shared), newProxy(t), atomic.Bool{}
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && !lost.Swap(true) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	})
	g.startVia(proxy.Config)
	pod := g.child("pod")
	require.NoError(t, shared.Delete(ctx, pod))
	g.awaitCounted(receipts)
	require.Len(t, g.decisions(pod), 1)
}

func TestAnOldChildGetsNoReceipt(t *testing.T) {
	t.Parallel()
	g := install(t, "expectations: {window: 1ms}")
	require.NoError(t, shared.Delete(ctx, g.child("old")))
	g.awaitCounted(calls, "observe")
	require.Zero(t, g.metric("topology_guard_receipts_queued")+g.metric(receipts))
}
