package expectations

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// ownerTimeout keeps a request that hangs from stopping an owner's timer.
const ownerTimeout = 5 * time.Second

// tick wakes the controller to recheck, or frees the ledger of an owner that is gone.
func (t *Tracker[T]) tick(l *ledger) {
	t.locked(func() { l.users++ })
	defer t.close(l)
	defer t.locked(func() { l.timer = nil })

	waiting := t.stillWaiting(l)
	if len(waiting) == 0 {
		return
	}
	shared := t.censusFor(l.controller)
	anyCue := false
	t.locked(func() {
		for _, e := range waiting {
			if !shared.spares(e, l) {
				e.recheck()
			}
			anyCue = anyCue || e.cue != ""
		}
	})
	switch {
	case !shared.sparesOwner(l) && t.ownerIsGone(l):
		t.locked(func() { l.discard(l.open()...) })
	case anyCue:
		l.wake()
	}
}

// stillWaiting returns the entries that are due for a recheck. It settles the ledger first, which costs no request, as the
// controller may have no reason to call Observe again. It leaves out the entries that were just made, so that an owner which is only
// busy costs no request either.
func (t *Tracker[T]) stillWaiting(l *ledger) (waiting []*entry) {
	var seen *snapshot
	if l.observing.TryLock() {
		defer l.observing.Unlock()
		ctx, cancel := context.WithTimeout(l.controller.ctx, ownerTimeout)
		defer cancel()
		seen, _ = t.snapshot(ctx, l) // Observe reports the error.
	}
	t.locked(func() {
		if seen != nil && l.settle(seen) {
			l.wake()
		}
		l.expire(seen, t.now())
		waiting = l.waiting(t.now().Add(-t.recheck / 2))
	})
	return waiting
}

func (t *Tracker[T]) ownerIsGone(l *ledger) bool {
	ctx, cancel := context.WithTimeout(l.controller.ctx, ownerTimeout)
	defer cancel()
	key, live := client.ObjectKeyFromObject(l.owner), metadataOf(l.owner.GroupVersionKind())
	err := client.IgnoreNotFound(t.live.Get(ctx, key, live))
	if err != nil && l.controller.ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot tell whether the owner of open expectations still exists", "owner", key)
	}
	return err == nil && live.UID != l.owner.UID
}
