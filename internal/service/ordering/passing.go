package ordering

import (
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/topology-guard/topology-guard/internal/order"
)

// Whoever deletes in no order tries again at once, so one delete that passes unchecked undoes a hundred refusals. A delete
// is therefore put off if its reads fail in a way that passes. These bounds keep that from blocking anything for good.
const (
	// longestRestart is for a pod that never reaches the API server again.
	longestRestart = 10 * time.Minute
	// longestSlowness is for reads that stay slow.
	longestSlowness = time.Minute
	// slownessEndsAfter is longer than the wait of a client that has been backing off for longestSlowness.
	slownessEndsAfter = 2 * longestSlowness
)

// slowness follows a run of reads that were too slow.
type slowness struct {
	mu          sync.Mutex
	first, last time.Time
}

// note records a slow read, and reports whether the run may still pass by itself.
func (s *slowness) note(now time.Time) (mayPass bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.last) > slownessEndsAfter {
		s.first = now
	}
	s.last = now
	return now.Sub(s.first) < longestSlowness
}

// isCut reports whether an error is one that an API server gives as it stops or starts.
func isCut(err error) bool {
	isClosed := utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
	return isClosed || apierrors.IsServiceUnavailable(err)
}

func passing(err error) error { return fmt.Errorf("%w: %w", order.ErrRestarting, err) }

// marked wraps the error of a request's own read if it will pass in a moment, so that the decision puts the delete off.
// An API server that has just started forbids everything until it has read its RBAC, and then asks for retries until it
// has filled its caches.
func (w *world) marked(err error) error {
	if err == nil {
		return nil
	}
	isSlow := w.ctx.Err() != nil || apierrors.IsTooManyRequests(err)
	if isSlow && w.slowReads.note(time.Now()) {
		return passing(err)
	}
	if apierrors.IsForbidden(err) && w.isStarting() && w.slowReads.note(time.Now()) {
		return passing(err)
	}
	return w.markedIfCut(err)
}

// markedIfCut is marked for the error of a watch. One that is only slow may hang on a provider's conversion webhook, which
// must not hold up the delete of every Secret.
func (w *world) markedIfCut(err error) error {
	if isCut(err) && time.Since(time.Unix(w.lastRead.Load(), 0)) < longestRestart {
		return passing(err)
	}
	return err
}

func (w *world) isStarting() bool {
	return w.Reader.Discovery.RESTClient().Get().AbsPath("/readyz").Do(w.ctx).Error() != nil
}
