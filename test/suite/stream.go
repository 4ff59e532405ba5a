package suite

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	sets    []client.Object
	stop    func()
	decided atomic.Int64

	mu            sync.Mutex
	Answers       map[string]policy.Decision // by the strip's field manager
	failedUpdates []error
	FailedStrips  []error
	updates, lost int
}

// StartStream starts a stream that ends, at the latest, with the test.
func StartStream(g *Guard) *Stream {
	s := &Stream{Guard: g, Answers: map[string]policy.Decision{}}
	running, cancel := context.WithTimeout(ctx, 3*time.Minute)
	var group sync.WaitGroup
	s.stop = func() { cancel(); group.Wait() }
	g.t.Cleanup(s.stop)
	for i := range 4 {
		set := g.MachineSet(Finalizer)
		s.sets = append(s.sets, set)
		group.Go(func() {
			wait.UntilWithContext(running, func(context.Context) { s.send(set.DeepCopy(), i%2 == 0) }, 40*time.Millisecond)
		})
	}
	return s
}

func (s *Stream) send(set client.Object, strips bool) {
	id, patch := Unique("update"), Merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, Serial.Load()))
	if strips {
		id, patch = Unique("strip"), Strip
	}
	err := s.Plane.Patch(ctx, set, patch, client.FieldOwner(id))

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && !slices.Contains(set.GetFinalizers(), Finalizer) {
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
		s.FailedStrips = append(s.FailedStrips, err)
	}
	s.decided.Store(int64(len(s.Answers)))
}

// Await waits until ten more strips have met a decision.
func (s *Stream) Await() {
	s.t.Helper()
	Target := s.decided.Load() + 10
	AwaitEqual(s.t, true, func() bool { return s.decided.Load() >= Target })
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
	s.t.Logf("%d strips decided, %d failed closed, %d updates", len(s.Answers), len(s.FailedStrips), s.updates)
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
