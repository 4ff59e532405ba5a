package expectations

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// fewOwners is the most owners that make reads of their own on the timer. More share a census.
	fewOwners     = 5
	censusTimeout = time.Minute
)

// census is one list of all children and one of all owners, which the timers of many owners share. It clears nothing: it
// only spares the read of a child that is as expected. A nil census spares none.
type census struct {
	taken time.Time
	// doublings is how many times the wait for the next census has been doubled.
	doublings int
	failed    bool

	children map[types.UID]standing
	owners   sets.Set[types.UID]
}

// standing is as much of a child as says whether it needs a read.
type standing struct {
	owner       types.UID
	version     string
	terminating bool
}

func (c *census) spares(e *entry, l *ledger) bool {
	switch {
	case c == nil:
		return false
	case e.since.After(c.taken): // The next one will have it.
		return true
	}
	child, exists := c.children[e.uid]
	switch {
	case !exists || child.owner != l.owner.UID:
		return false
	case child.terminating:
		return e.state == terminating
	case e.outside || e.state == inherited: // Any change may have taken it out of the cache's selector.
		return child.version == e.version
	}
	return e.state == pending
}

func (c *census) sparesOwner(l *ledger) bool {
	return c != nil && (c.owners.Has(l.owner.UID) || l.since.After(c.taken))
}

// censusFor returns the controller's census. It is nil while few owners have a ledger, or if a list fails.
func (t *Tracker[T]) censusFor(c *controller) *census {
	owners := 0
	t.locked(func() { owners = c.ledgers })
	if owners <= fewOwners {
		return nil
	}
	c.counting.Lock()
	defer c.counting.Unlock()
	latest := c.census.Load()
	if latest == nil || t.now().Sub(latest.taken) >= t.recheck<<latest.doublings {
		latest = t.takeCensus(c, latest)
		c.census.Store(latest)
	}
	if latest.failed {
		return nil
	}
	return latest
}

// takeCensus makes the two lists. It backs off for as long as one census follows straight on another.
func (t *Tracker[T]) takeCensus(c *controller, before *census) *census {
	fresh := &census{taken: t.now(), children: map[types.UID]standing{}, owners: sets.New[types.UID]()}
	if before != nil && fresh.taken.Sub(before.taken) <= 2*t.recheck<<before.doublings {
		fresh.doublings = min(before.doublings+1, maxDoublings)
	}
	ctx, cancel := context.WithTimeout(c.ctx, censusTimeout)
	defer cancel()
	for _, namespace := range c.takeover.readable(t.namespaces) {
		if err := t.count(ctx, c, namespace, fresh); err != nil {
			log.FromContext(ctx).Error(err, "Cannot list for all owners at once, so each makes its own reads")
			return &census{taken: fresh.taken, doublings: fresh.doublings, failed: true}
		}
	}
	return fresh
}

func (t *Tracker[T]) count(ctx context.Context, c *controller, namespace string, into *census) error {
	_, err := t.eachLive(ctx, metadataListOf(t.kind), namespace, func(child client.Object) {
		if owner := metav1.GetControllerOfNoCopy(child); c.owns(owner) {
			into.children[child.GetUID()] = standing{owner.UID, child.GetResourceVersion(), child.GetDeletionTimestamp() != nil}
		}
	})
	if err != nil {
		return err
	}
	_, err = t.eachLive(ctx, metadataListOf(c.kind), namespace, func(owner client.Object) { into.owners.Insert(owner.GetUID()) })
	return err
}
