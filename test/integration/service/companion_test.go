package service

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/suite"
)

func TestReceiptsAreForExactlyTheDeletedUIDs(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared), suite.NewProxy(t)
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
	g.StartVia(proxy.Config)
	g.RefuseDeletes()

	require.NoError(t, suite.Shared.Delete(ctx, g.Child("slow")))
	for i := range 40 { // More than there are workers.
		require.Error(t, suite.Shared.Delete(ctx, g.Child(fmt.Sprint("set-", i))))
	}
	require.NoError(t, suite.Shared.Delete(ctx, g.Child("rehearsed"), client.DryRunAll))
	require.NoError(t, suite.Shared.Delete(ctx, g.Child("orphan", func(p *corev1.Pod) { p.OwnerReferences = nil })))
	require.NoError(t, suite.Shared.Delete(ctx, g.Child("unlabelled", func(p *corev1.Pod) { p.Labels = nil })))

	batch := func(p *corev1.Pod) { p.Labels["batch"] = "yes" }
	one, two, first := g.Child("one", batch), g.Child("two", batch), g.Child("reborn")
	graceful := g.Child("graceful", func(p *corev1.Pod) { p.Spec.NodeName = "node" })
	require.NoError(t, suite.Shared.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(g.Name), client.MatchingLabels{"batch": "yes"}))
	require.NoError(t, suite.Shared.Delete(ctx, graceful))
	require.NoError(t, suite.Shared.Delete(ctx, first))
	g.Child("reborn")
	close(reborn)

	g.AwaitMetric(4, suite.Receipts, `result="written"`)
	var got []string
	for _, event := range g.Receipts() {
		require.Equal(t, "CreateExpectationCleared", event.Reason)
		require.Equal(t, corev1.ObjectReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Namespace: g.Name, Name: "owner", UID: "owner-uid"}, event.InvolvedObject)
		require.Equal(t, "receipt."+string(event.Related.UID), event.Name)
		got = append(got, fmt.Sprint(event.Related.Kind, event.Related.Name, event.Related.UID))
	}
	const either = "(deleted|terminating)" // Even a pod with no grace period has a deletionTimestamp for a moment.
	var want []string
	for pod, reason := range map[*corev1.Pod]string{one: either, two: either, graceful: "terminating", first: "replaced"} {
		want = append(want, fmt.Sprint("Pod", pod.Name, pod.UID))
		require.Regexp(t, "^cleared "+reason+"$", strings.Join(g.Decisions(pod), ","))
	}
	require.ElementsMatch(t, want, got)
	g.AwaitMetric(41, "topology_guard_receipts_queued") // the refused and the slow, which held nobody up
}

func TestTwoReplicasWriteOneReceipt(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	pod := g.Child("graceful", func(p *corev1.Pod) { p.Spec.NodeName = "node" })
	require.NoError(t, suite.Shared.Delete(ctx, pod))
	g.AwaitMetric(1, suite.Receipts, `result="written"`)

	// The kubelet's own delete goes to the other replica.
	g.Start()
	require.NoError(t, g.Pods[0].Terminate())
	require.NoError(t, suite.Shared.Delete(ctx, pod, client.GracePeriodSeconds(0)))
	g.AwaitCounted(suite.Receipts, `result="duplicate"`)
	require.Len(t, g.Receipts(), 1)
	require.Equal(t, []string{"cleared terminating"}, g.Decisions(pod))
}

func TestAReceiptWhoseReplyIsLostIsStillRecorded(t *testing.T) {
	t.Parallel()
	g, proxy, lost := suite.InstallOn(t, suite.Shared), suite.NewProxy(t), atomic.Bool{}
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && !lost.Swap(true) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	})
	g.StartVia(proxy.Config)
	pod := g.Child("pod")
	require.NoError(t, suite.Shared.Delete(ctx, pod))
	g.AwaitCounted(suite.Receipts)
	require.Len(t, g.Decisions(pod), 1)
}

func TestAnOldChildGetsNoReceipt(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, "expectations: {window: 1ms}")
	require.NoError(t, suite.Shared.Delete(ctx, g.Child("old")))
	g.AwaitCounted(suite.Calls, "observe")
	require.Zero(t, g.Metric("topology_guard_receipts_queued")+g.Metric(suite.Receipts))
}

func TestAForbiddenGETIsGivenUpAndExplainedOnce(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared, suite.NoBackfill), suite.NewProxy(t)
	_, err := suite.Shared.Kubectl("delete", "clusterrolebinding", g.Name)
	require.NoError(t, err)
	g.StartVia(proxy.Config)
	for i := range 100 {
		require.NoError(t, suite.Shared.Delete(ctx, g.Child(fmt.Sprint("child-", i))))
	}
	g.AwaitMetric(0, "topology_guard_receipts_queued")
	failed := g.Metric(suite.Receipts, `result="failed"`)
	require.GreaterOrEqual(t, failed, 100)
	require.Len(t, proxy.Requests("GET /api/v1/namespaces/"+g.Name+"/pods/"), failed)
	require.Equal(t, 1, strings.Count(g.Pods[0].Stderr(), "is forbidden: User"))
}
