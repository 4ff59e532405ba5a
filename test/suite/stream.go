package suite

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
)

// Stream sends a steady stream of strips to two MachineSets, and of ordinary updates to two others.
type Stream struct {
	*Guard
	sets []client.Object
	stop func()

	sending sync.RWMutex // held to read while a request is under way
	dryRun  bool

	mu            sync.Mutex
	Answers       map[string]policy.Decision // by the strip's field manager
	failedUpdates []error
	FailedStrips  []error
	updates, lost int
}

// StartStream starts a stream that ends, at the latest, with the test.
func StartStream(g *Guard) *Stream { return StartStreamEvery(g, 40*time.Millisecond) }

// StartStreamEvery is StartStream with another pause between the strips of each object.
func StartStreamEvery(g *Guard, pause time.Duration) *Stream {
	s := &Stream{Guard: g, Answers: map[string]policy.Decision{}}
	running, cancel := context.WithTimeout(ctx, 30*time.Minute)
	var group sync.WaitGroup
	s.stop = func() { cancel(); group.Wait() }
	g.t.Cleanup(s.stop)
	for i := range 4 {
		set := g.MachineSet(Finalizer)
		s.sets = append(s.sets, set)
		strips, period := i%2 == 0, pause
		if !strips {
			// An update is stored and sent to every watcher, which costs several times as much as a strip.
			period *= 4
		}
		group.Go(func() {
			wait.UntilWithContext(running, func(context.Context) { s.send(set.DeepCopy(), strips) }, period)
		})
	}
	return s
}

// DryRun makes the strips dry runs, for as long as mode audit may store them. Each must still be answered and logged.
func (s *Stream) DryRun(on bool) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.dryRun = on
}

func (s *Stream) send(set client.Object, strips bool) {
	s.sending.RLock()
	defer s.sending.RUnlock()
	id, patch := "update", Merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, Serial.Add(1)))
	if strips {
		id, patch = Unique("strip"), Strip
	}
	options, dryRun := []client.PatchOption{client.FieldOwner(id)}, strips && s.dryRun
	if dryRun {
		options = append(options, client.DryRunAll)
	}
	err := s.Plane.Patch(ctx, set, patch, options...)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && !dryRun && !slices.Contains(set.GetFinalizers(), Finalizer) {
		s.lost++
	}
	switch {
	case !strips && err != nil:
		s.failedUpdates = append(s.failedUpdates, err)
	case !strips:
		s.updates++
	case err == nil:
		s.Answers[id] = policy.Restored
	case strings.Contains(err.Error(), "denied the request"):
		s.Answers[id] = policy.Denied
	default:
		s.FailedStrips = append(s.FailedStrips, fmt.Errorf("at %s: %w", time.Now().Format(time.TimeOnly), err))
	}
}

func (s *Stream) decided() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.Answers)
}

// Await waits until ten more strips have met a decision.
func (s *Stream) Await() {
	s.t.Helper()
	target := s.decided() + 10
	AwaitEqual(s.t, true, func() bool { return s.decided() >= target })
}

// AwaitOutage waits until a strip has failed closed and an update has passed.
func (s *Stream) AwaitOutage() {
	s.t.Helper()
	AwaitEqual(s.t, true, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.FailedStrips) > 0 && s.updates > 0
	})
}

// TakeFailures waits for the requests under way, and returns and forgets the strips that have failed closed.
func (s *Stream) TakeFailures() []error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := s.FailedStrips
	s.FailedStrips = nil
	return failures
}

// Check stops the stream, and requires that no finalizer and no audit line was lost, and that no update failed.
func (s *Stream) Check(excused func(error) bool) {
	s.t.Helper()
	s.stop()
	unlogged := maps.Clone(s.Answers)
	for _, r := range s.Audit() {
		if unlogged[r.FieldManager] == r.Decision {
			delete(unlogged, r.FieldManager)
		}
		// A loss whose reply never came would show as a repair.
		if r.Decision == policy.Injected || r.Decision == audit.Backfilled {
			s.lost += len(slices.DeleteFunc(slices.Clone(s.sets), func(set client.Object) bool { return set.GetUID() != r.UID }))
		}
	}
	for _, set := range s.sets {
		require.Contains(s.t, s.Stored(set), Finalizer)
	}
	refused := slices.DeleteFunc(slices.Collect(maps.Values(s.Answers)), func(d policy.Decision) bool { return d != policy.Denied })
	s.t.Logf("%d strips decided, %d of them refused; %d failed closed; %d updates", len(s.Answers), len(refused), len(s.FailedStrips), s.updates)
	require.Positive(s.t, s.updates)
	require.Zero(s.t, s.lost, "finalizers lost")
	require.Empty(s.t, slices.DeleteFunc(s.failedUpdates, excused), "ordinary updates failed")
	require.Empty(s.t, unlogged, "decisions with no audit line")
}

// Never excuses no error.
func Never(error) bool { return false }

// Roll replaces each replica in turn, as a Deployment does.
func (s *Stream) Roll(old ...*plane.Pod) (fresh []*plane.Pod) {
	s.t.Helper()
	for _, pod := range old {
		fresh = append(fresh, s.Start())
		require.NoError(s.t, pod.Terminate())
		s.Await()
	}
	return fresh
}
