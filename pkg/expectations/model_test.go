package expectations

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/receipt"
)

// run is one seeded interleaving.
type run struct {
	*simulation
	random  *rand.Rand
	tracker *Tracker[*corev1.Pod]
	// naive, if set, is a plain set of expected UIDs that is used in place of the tracker.
	naive sets.Set[types.UID]

	// wants has the owner's wish in each of its generations. The controller's cache has reached known, and so it goes by want.
	wants []int
	known int64
	want  int
	// hidesGenerations has the API server say nothing of those, as if the tracker did not ask.
	hidesGenerations bool
	// crowded says that many other owners have a ledger, so that the timer goes by a census.
	crowded bool

	scaling bool     // want changes; otherwise any delete by the controller is a false scale-down
	named   bool     // children have fixed names, as in a StatefulSet
	indexed bool     // each child has an index, as in Grove
	groups  []string // each wants that many
	calm    bool     // faults have stopped

	receipts  []*corev1.Pod
	late      []*corev1.Pod // creates that timed out, and may still land
	violation error
}

func newRun(seed uint64) *run {
	r := &run{simulation: newSimulation(), random: rand.New(rand.NewPCG(seed, 0)), scaling: seed%2 == 0, named: seed%5 == 0}
	r.blind, r.want, r.tracker, r.around = seed%3 == 0, 1+r.random.IntN(3), r.newTracker(), r.request
	r.indexed, r.graceful, r.groups = r.random.IntN(2) == 0, r.random.IntN(2) == 0, []string{"a", "b"}[:1+r.random.IntN(2)]
	if r.random.IntN(25) == 0 { // Enough for a check to take a list.
		r.want = maxGets + 2
	}
	r.scale(r.want)
	r.crowded = r.random.IntN(3) == 0
	r.crowd()
	return r
}

func (r *run) crowd() {
	if r.crowded {
		r.tracker.controllers[ownerKind].ledgers += fewOwners
	}
}

var ownerKind = schema.GroupKind{Kind: "ReplicationController"}

func (r *run) scale(want int) {
	r.wants = append(r.wants, want)
	if !r.hidesGenerations {
		r.generation = int64(len(r.wants))
	}
	r.know(len(r.wants))
}

// know sets the generation of the owner that the controller's cache has.
func (r *run) know(generation int) {
	r.woken = r.woken || r.known != int64(generation)
	r.known = int64(generation)
	r.want = r.wants[generation-1]
}

func (r *run) chance(percent int) bool { return !r.calm && r.random.IntN(100) < percent }

// checkCount looks at the group of a child that has just been stored.
func (r *run) checkCount(child *corev1.Pod) {
	siblings := slices.DeleteFunc(r.alive(), func(pod *corev1.Pod) bool { return pod.Labels["group"] != child.Labels["group"] })
	if len(siblings) > r.want {
		r.violation = fmt.Errorf("%d children are alive, and %d wanted", len(siblings), r.want)
	}
	for _, pod := range siblings {
		if r.indexed && pod.UID != child.UID && pod.Labels["index"] == child.Labels["index"] {
			r.violation = fmt.Errorf("index %s is taken twice", pod.Labels["index"])
		}
	}
}

func (r *run) request(verb string, pod *corev1.Pod, request func() error) error {
	if verb == "delete" && !r.scaling {
		r.violation = errors.New("a false scale-down")
	}
	if verb == "delete" && r.isFromALaterOwner(pod) {
		r.violation = errors.New("a stale owner has led to a delete")
	}
	if verb == "create" {
		// The server has finished with an earlier request for this name, one way or the other.
		r.land(func(late *corev1.Pod) bool { return late.Name == pod.Name })
	}
	switch {
	case r.chance(5):
		return apierrors.NewForbidden(podsOf, "", errors.New("quota"))
	case r.chance(8):
		// One that finds its name taken is refused, and does not wait for it to come free.
		if verb == "create" && !r.scaling && r.server[pod.Name] == nil {
			r.late = append(r.late, pod)
		}
		return errTimeout
	}
	err := request()
	if verb == "create" && err == nil {
		r.checkCount(pod)
	}
	for r.chance(30) { // The reply takes a while.
		r.disturb()
	}
	if r.chance(8) {
		return errTimeout
	}
	return err
}

func (r *run) isFromALaterOwner(pod *corev1.Pod) bool {
	madeIn, _ := strconv.ParseInt(pod.Spec.Hostname, 10, 64)
	return madeIn > r.known
}

// land stores or drops the late creates that match.
func (r *run) land(match func(*corev1.Pod) bool) {
	r.late = slices.DeleteFunc(r.late, func(pod *corev1.Pod) bool {
		if !match(pod) {
			return false
		}
		if r.chance(50) && r.store(pod) == nil {
			r.checkCount(pod)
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
			r.tracker.onReceipt(context.Background(), receipt.New(metav1.OwnerReference{UID: owner.UID},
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
	case roll < 45 && r.naive == nil: // A restart or a failover. Requests end with the old process.
		r.land(all)
		r.stop()
		r.tracker, r.woken = r.newTracker(), true
		r.crowd()
		r.know(1 + r.random.IntN(len(r.wants)))
		r.rewind(r.random.IntN(len(r.history) + 1))
		if r.chance(30) {
			r.relist()
		}
	case roll < 52 && r.scaling:
		r.scale(r.random.IntN(4))
	case roll < 55:
		r.know(len(r.wants))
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
		for _, group := range r.groups {
			err = errors.Join(err, r.reconcileWithTracker(group))
		}
	}
	if errors.Is(err, ErrNotListed) {
		r.violation = err
	}
	r.woken = r.woken || err != nil
}

func (r *run) reconcileWithTracker(group string) error {
	ctx, owner := context.Background(), owner.DeepCopy()
	owner.Generation = r.known
	view, err := r.tracker.Observe(ctx, owner, client.MatchingLabels{"group": group})
	if err != nil {
		return err
	}
	for _, pod := range r.server {
		if pod.Annotations != nil && pod.Labels["group"] == group && !slices.ContainsFunc(view.Terminating, func(p *corev1.Pod) bool { return p.UID == pod.UID }) {
			r.violation = errors.New("a child that the controller deleted is there, and is not in Terminating")
		}
	}
	// Eagerly, so that any miscount shows as a delete.
	taken := sets.New[string]()
	for i, pod := range slices.Concat(view.Active, view.Unlisted) {
		index := map[bool]string{true: pod.Labels["index"], false: strconv.Itoa(i)}[r.indexed || r.named]
		if n, _ := strconv.Atoi(index); n < r.want && !taken.Has(index) {
			taken.Insert(index)
		} else if err := r.tracker.Delete(ctx, owner, pod); err != nil {
			return err
		}
	}
	for i := range r.want {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "set-", Labels: map[string]string{"group": group}}}
		pod.Spec.Hostname = fmt.Sprint(r.known) // It says which generation made it.
		if r.indexed || r.named {
			pod.Labels["index"] = strconv.Itoa(i)
		}
		if r.named {
			pod.Name = fmt.Sprint(group, "-", i)
		}
		if taken.Has(strconv.Itoa(i)) {
			continue
		}
		if err := r.tracker.Create(ctx, owner, pod); err != nil {
			return err
		}
	}
	return nil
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
	r.know(len(r.wants))
	for range 10 + 1<<maxDoublings {
		r.finishTerminating()
		r.deliver(len(r.history))
		r.tick(r.tracker)
		if r.woken {
			r.reconcile()
		}
	}
	// At rest there is no request, and after the longest that a closed entry is kept, no state.
	requests := r.requests
	for _, pause := range []time.Duration{0, 0, longest} {
		r.now = r.now.Add(pause)
		if r.tick(r.tracker); r.woken {
			r.reconcile()
		}
	}
	takeover := &r.tracker.controllers[ownerKind].takeover
	switch alive := len(r.alive()); {
	case r.violation != nil:
		return r.violation
	case alive != r.want*len(r.groups):
		return fmt.Errorf("it settled with %d children alive, and %d wanted in each of %q", alive, r.want, r.groups)
	case r.requests > requests:
		return errors.New("it makes requests at rest")
	case len(r.tracker.ledgers) > 0, len(takeover.differences) > 0, len(takeover.revisions) > 0:
		return errors.New("it settled with state left")
	}
	return nil
}

var seeds = flag.Uint64("seeds", 5000, "how many interleavings the model test runs")

func TestModelNeverExceedsAndAlwaysConverges(t *testing.T) {
	workers := uint64(runtime.GOMAXPROCS(0))
	for first := range workers {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			t.Parallel()
			for seed := first; seed < *seeds; seed += workers {
				require.NoError(t, newRun(seed).play(), "seed %d", seed)
			}
		})
	}
}

func TestModelCatchesATrackerThatTrustsAStaleOwner(t *testing.T) {
	var failures string
	for seed := uint64(0); seed < 200; seed += 2 {
		r := newRun(seed)
		r.hidesGenerations, r.generation = true, 0
		failures += fmt.Sprintln(r.play())
	}
	require.Contains(t, failures, "a stale owner has led to a delete")
}

// This shows that the model can fail, in both ways.
func TestModelCatchesAPlainUIDSet(t *testing.T) {
	var failures string
	for seed := uint64(1); seed < 200; seed += 2 {
		r := newRun(seed)
		r.naive, r.groups, r.indexed = sets.New[types.UID](), r.groups[:1], false
		failures += fmt.Sprintln(r.play())
	}
	require.Contains(t, failures, "children are alive")
	require.Contains(t, failures, "it settled with 0")
}
