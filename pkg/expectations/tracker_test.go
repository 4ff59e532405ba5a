package expectations

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func newPod() *corev1.Pod { return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "set-"}} }

func requirePending(t *testing.T, tracker *Tracker[*corev1.Pod], want int) {
	t.Helper()
	view, err := tracker.Observe(t.Context(), owner)
	require.NoError(t, err)
	require.Empty(t, view.Active)
	require.Equal(t, want, view.Pending)
}

func TestAFailedCheckHoldsTheExpectation(t *testing.T) {
	w := newSimulation()
	tracker, pod, healthy := w.newTracker(), newPod(), w.around
	require.NoError(t, tracker.Create(t.Context(), owner, pod))
	w.commit(pod.Name, nil)
	w.tick(tracker)

	w.around = func(string, *corev1.Pod, func() error) error { return errTimeout }
	_, err := tracker.Observe(t.Context(), owner)
	require.ErrorIs(t, err, errTimeout)
	w.around = healthy
	requirePending(t, tracker, 0) // The cue was kept.
}

func TestAChildThatLeavesItsOwnerIsClearedAndHidden(t *testing.T) {
	w := newSimulation()
	tracker, pod := w.newTracker(), newPod()
	require.NoError(t, tracker.Create(t.Context(), owner, pod))
	pod.OwnerReferences = nil
	w.commit(pod.Name, pod)
	w.tick(tracker)
	requirePending(t, tracker, 0)
	w.deliver(1) // The cache still has it under the owner.
	requirePending(t, tracker, 0)
	w.deliver(1)
	requirePending(t, tracker, 0)
	require.Empty(t, tracker.ledgers)
}

func TestACreateThatPanicsIsCheckedLater(t *testing.T) {
	w := newSimulation()
	tracker, healthy := w.newTracker(), w.around
	w.around = func(string, *corev1.Pod, func() error) error { panic("boom") }
	require.Panics(t, func() { _ = tracker.Create(t.Context(), owner, newPod()) })
	w.around = healthy
	requirePending(t, tracker, 0)
	require.Equal(t, vacant, tracker.ledgers[owner.UID].open()[0].state)
}

func TestADryRunIsNotExpected(t *testing.T) {
	tracker := newSimulation().newTracker()
	require.NoError(t, tracker.Create(t.Context(), owner, newPod(), client.DryRunAll))
	requirePending(t, tracker, 0)
}

func TestCreateLeavesTheCallersLabelsAlone(t *testing.T) {
	pod, selector := newPod(), map[string]string{"app": "web"}
	pod.Labels = selector
	require.NoError(t, newSimulation().newTracker().Create(t.Context(), owner, pod))
	require.Equal(t, map[string]string{"app": "web"}, selector)
	require.Equal(t, map[string]string{"app": "web", "topology-guard.io/expected": "true"}, pod.Labels)
}

func TestMisuseIsNamed(t *testing.T) {
	tracker := newSimulation().newTracker()
	require.ErrorContains(t, tracker.Create(t.Context(), owner, &corev1.Pod{}), "needs a name")
	require.ErrorContains(t, tracker.Delete(t.Context(), owner, newPod()), "child has no UID")
	_, err := tracker.Observe(t.Context(), &corev1.ReplicationController{})
	require.ErrorContains(t, err, "owner has no UID")
	_, err = tracker.Observe(t.Context(), &corev1.Service{ObjectMeta: owner.ObjectMeta})
	require.ErrorContains(t, err, "no running controller watches Receipts for Service")
}

// client-go repeats a request after a 5xx with Retry-After, though the first may have been stored.
func TestACreateThatTheClientRepeatedIsStillCounted(t *testing.T) {
	w := newSimulation()
	tracker, healthy := w.newTracker(), w.around
	w.around = func(_ string, _ *corev1.Pod, request func() error) error { _ = request(); return request() }
	require.ErrorContains(t, tracker.Create(t.Context(), owner, newPod()), "already exists")
	w.around = healthy
	requirePending(t, tracker, 1)
}

func TestTheTimerSparesAnOwnerWhoseCreatesAreAllFresh(t *testing.T) {
	w := newSimulation()
	tracker := w.newTracker()
	require.NoError(t, tracker.Create(t.Context(), owner, newPod()))
	w.now = w.now.Add(-tracker.recheck) // So that it fires just after the create.
	w.tick(tracker)
	require.False(t, w.woken)
	w.tick(tracker)
	require.True(t, w.woken)
}

func TestAChildThatIsOrphanedAndAdoptedAgainIsCounted(t *testing.T) {
	for _, byUs := range []bool{false, true} {
		w := newSimulation()
		tracker, pod := w.newTracker(), newPod()
		require.NoError(t, tracker.Create(t.Context(), owner, pod))
		orphan := pod.DeepCopy()
		orphan.OwnerReferences = nil
		w.commit(pod.Name, orphan)
		w.tick(tracker)
		requirePending(t, tracker, 0)
		if w.commit(pod.Name, pod); byUs {
			require.NoError(t, tracker.Expect(owner, pod))
			for range 3 { // The cache shows it owned, and then orphaned.
				requirePending(t, tracker, 1)
				w.deliver(1)
			}
		}
		w.relist()
		view, err := tracker.Observe(t.Context(), owner)
		require.NoError(t, err)
		require.Equal(t, []int{1, 0, 0}, []int{len(view.Active), view.Pending, len(tracker.ledgers)})
	}
}

func TestForget(t *testing.T) {
	tracker, pods := newSimulation().newTracker(), []*corev1.Pod{newPod(), newPod(), newPod()}
	requirePending(t, tracker, 0)
	for _, pod := range pods {
		require.NoError(t, tracker.Create(t.Context(), owner, pod))
	}
	tracker.ForgetChildren(owner, pods[:0]...)
	requirePending(t, tracker, 3)
	tracker.ForgetChildren(owner, pods[0])
	requirePending(t, tracker, 2)
	tracker.Forget(owner, pods[1])
	requirePending(t, tracker, 1)
	tracker.ForgetAll(owner)
	require.Empty(t, tracker.ledgers)

	require.NoError(t, tracker.Create(t.Context(), owner, newPod()))
	tracker.Forget(owner, pods[:0]...)
	require.Empty(t, tracker.ledgers, "as it was released")
	require.ErrorContains(t, tracker.Expect(owner, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "u"}}), "no controller reference")
}

func TestRechecksThatTakeAListBackOff(t *testing.T) {
	w := newSimulation()
	tracker := w.newTracker()
	requirePending(t, tracker, 0)
	for range 2000 {
		require.NoError(t, tracker.Create(t.Context(), owner, newPod()))
	}
	for _, doublings := range []int{1, 2, 3, 3} {
		w.tick(tracker)
		before := w.requests
		requirePending(t, tracker, 2000)
		require.Equal(t, []int{1, doublings}, []int{w.requests - before, tracker.ledgers[owner.UID].lists})
	}
}

// One burst of 2,000 children in seven would otherwise draw a name twice.
func TestAGeneratedNameIsNotOneThatIsStillExpected(t *testing.T) {
	tracker := newSimulation().newTracker()
	for range 2 {
		rand.Seed(1)
		require.NoError(t, tracker.Create(t.Context(), owner, newPod()))
	}
	requirePending(t, tracker, 2)
}
