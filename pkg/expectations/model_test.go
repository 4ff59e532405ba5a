package expectations

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/receipt"
)

// run is one seeded interleaving.
type run struct {
	*world
	random  *rand.Rand
	tracker *Tracker[*corev1.Pod]
	// naive, if set, is a plain set of expected UIDs that is used in place of the tracker.
	naive sets.Set[types.UID]

	want    int
	scaling bool // want changes; otherwise any delete by the controller is a false scale-down
	named   bool // children have fixed names, as in a StatefulSet
	calm    bool // faults have stopped

	receipts  []*corev1.Pod
	late      []*corev1.Pod // creates that timed out, and may still land
	violation error
}

func newRun(seed uint64) *run {
	r := &run{world: newWorld(), random: rand.New(rand.NewPCG(seed, 0)), scaling: seed%2 == 0, named: seed%5 == 0}
	r.blind, r.want, r.tracker, r.around = seed%3 == 0, 1+r.random.IntN(3), r.newTracker(), r.request
	return r
}

func (r *run) chance(percent int) bool { return !r.calm && r.random.IntN(100) < percent }

func (r *run) checkCount() {
	if alive := len(r.alive()); alive > r.want {
		r.violation = fmt.Errorf("%d children are alive, and %d wanted", alive, r.want)
	}
}

func (r *run) request(verb string, pod *corev1.Pod, request func() error) error {
	if verb == "delete" && !r.scaling {
		r.violation = errors.New("a false scale-down")
	}
	if verb == "create" {
		// The server has finished with an earlier request for this name, one way or the other.
		r.land(func(late *corev1.Pod) bool { return late.Name == pod.Name })
	}
	switch {
	case r.chance(5):
		return apierrors.NewForbidden(podsOf, "", errors.New("quota"))
	case r.chance(8):
		if verb == "create" && !r.scaling {
			r.late = append(r.late, pod)
		}
		return errTimeout
	}
	err := request()
	if verb == "create" && err == nil {
		r.checkCount()
	}
	for r.chance(30) { // The reply takes a while.
		r.disturb()
	}
	if r.chance(8) {
		return errTimeout
	}
	return err
}

// land stores or drops the late creates that match.
func (r *run) land(match func(*corev1.Pod) bool) {
	r.late = slices.DeleteFunc(r.late, func(pod *corev1.Pod) bool {
		if !match(pod) {
			return false
		}
		if r.chance(50) && r.store(pod) == nil {
			r.checkCount()
		}
		return true
	})
}

func all(*corev1.Pod) bool { return true }

// disturb does one thing that can happen at any moment, even in the middle of a reconcile.
func (r *run) disturb() {
	switch alive := r.alive(); r.random.IntN(7) {
	case 0, 1:
		if len(alive) == 0 {
			return
		}
		pod := alive[r.random.IntN(len(alive))].DeepCopy()
		if r.chance(60) { // Otherwise the receipt is lost.
			r.receipts = append(r.receipts, pod)
		}
		if r.chance(30) {
			pod.DeletionTimestamp = &metav1.Time{}
			r.commit(pod.Name, pod)
		} else {
			r.commit(pod.Name, nil)
		}
	case 2:
		r.deliver(1 + r.random.IntN(2))
	case 3:
		if len(alive) > 0 && r.chance(20) { // forged
			r.receipts = append(r.receipts, alive[0])
		}
		for _, pod := range r.receipts {
			r.tracker.onReceipt(receipt.New(metav1.OwnerReference{UID: owner.UID},
				corev1.ObjectReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}))
		}
		r.receipts = nil
	case 4:
		if r.chance(30) {
			r.relist()
		}
	case 5:
		r.land(all)
	case 6:
		r.finishTerminating()
	}
}

func (r *run) finishTerminating() {
	for _, c := range r.history {
		if c.pod != nil && r.server[c.name] == c.pod && c.pod.DeletionTimestamp != nil {
			r.commit(c.name, nil)
		}
	}
}

func (r *run) step() {
	switch roll := r.random.IntN(100); {
	case roll < 35:
		r.reconcile()
	case roll < 42:
		r.tick(r.tracker)
	case roll < 45 && r.naive == nil: // A restart. Its requests end with the old process.
		r.land(all)
		r.stop()
		r.tracker, r.woken = r.newTracker(), true
		r.relist()
	case roll < 52 && r.scaling:
		r.want, r.woken = r.random.IntN(4), true
	default:
		r.disturb()
	}
}

func (r *run) stop() {
	for _, l := range r.tracker.ledgers {
		l.timer.Stop()
	}
}

func (r *run) reconcile() {
	r.woken = false
	var err error
	if r.naive != nil {
		err = r.reconcileNaively()
	} else {
		err = r.reconcileWithTracker()
	}
	if errors.Is(err, ErrNotListed) {
		r.violation = err
	}
	r.woken = r.woken || err != nil
}

func (r *run) reconcileWithTracker() error {
	ctx := context.Background()
	view, err := r.tracker.Observe(ctx, owner)
	for have, i := len(view.Active)+view.Pending, 0; err == nil && have < r.want; i++ {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "set-"}}
		if r.named {
			pod.Name = fmt.Sprint("set-", i)
		}
		if err = r.tracker.Create(ctx, owner, pod); err == nil {
			have++
		} else if r.named && apierrors.IsAlreadyExists(err) && i < r.want-1 {
			err = nil
		}
		if r.named && i == r.want-1 {
			break
		}
	}
	// Eagerly, so that any miscount shows as a delete.
	for extra := min(len(view.Active)+view.Pending-r.want, len(view.Active)); err == nil && extra > 0; extra-- {
		err = r.tracker.Delete(ctx, owner, view.Active[extra-1])
	}
	return err
}

func (r *run) reconcileNaively() error {
	have := 0
	for _, pod := range r.cache {
		if r.naive.Delete(pod.UID); pod.DeletionTimestamp == nil {
			have++
		}
	}
	for have += r.naive.Len(); have < r.want; have++ {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("set-", r.random.Uint64())}}
		if err := r.Create(context.Background(), pod); err != nil {
			return err
		}
		r.naive.Insert(pod.UID)
	}
	return nil
}

// play runs the interleaving. Then the faults stop, and the controller runs only when something wakes it.
func (r *run) play() error {
	defer r.stop()
	r.woken = true
	for range 60 {
		r.step()
	}
	r.land(all)
	r.calm = true
	for range 10 {
		r.finishTerminating()
		r.deliver(len(r.history))
		r.tick(r.tracker)
		if r.woken {
			r.reconcile()
		}
	}
	switch alive := len(r.alive()); {
	case r.violation != nil:
		return r.violation
	case alive != r.want:
		return fmt.Errorf("it settled with %d children alive, and %d wanted", alive, r.want)
	case !r.blind && r.naive == nil && len(r.tracker.ledgers) > 0 && r.tracker.ledgers[owner.UID].entries[0].state != vacant:
		return errors.New("it settled with entries left")
	}
	return nil
}

func TestModelNeverExceedsAndAlwaysConverges(t *testing.T) {
	for seed := range uint64(20_000) {
		require.NoError(t, newRun(seed).play(), "seed %d", seed)
	}
}

// This shows that the model can fail, in both ways.
func TestModelCatchesAPlainUIDSet(t *testing.T) {
	var failures string
	for seed := uint64(1); seed < 200; seed += 2 {
		r := newRun(seed)
		r.naive = sets.New[types.UID]()
		failures += fmt.Sprintln(r.play())
	}
	require.Contains(t, failures, "children are alive")
	require.Contains(t, failures, "it settled with 0")
}
