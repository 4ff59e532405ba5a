package expectations

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrStaleOwner means that the owner which was passed to Observe is older than its children, as when a standby whose cache
// lags has taken over. To go by it would undo what the earlier leader did. Return the error: the owner's own watch brings
// the next reconcile.
var ErrStaleOwner = errors.New("older than its children; waiting for the cache to catch up")

// revision says how new an owner is.
type revision struct {
	generation int64
	version    string
}

func revisionOf(owner client.Object) *revision {
	return &revision{owner.GetGeneration(), owner.GetResourceVersion()}
}

// isAhead reports whether the revision is newer than the given owner. It compares generations where the kind has them, as a change
// of the status does not change what the owner asks for.
func (r *revision) isAhead(of client.Object) bool {
	if r.generation > 0 {
		return r.generation > of.GetGeneration()
	}
	return newer(r.version, of.GetResourceVersion())
}

// noteRevisions lists the owners at a takeover. If the controller may not list them, the first Observe of each owner reads it.
func (t *Tracker[T]) noteRevisions(ctx context.Context, c *controller, namespace string, owners sets.Set[types.UID]) error {
	if len(owners) == 0 {
		return nil
	}
	revisions := c.takeover.revisions
	_, err := t.eachLive(ctx, metadataListOf(c.kind), namespace, func(owner client.Object) {
		if owners.Has(owner.GetUID()) {
			revisions[owner.GetUID()] = revisionOf(owner)
		}
	})
	if !apierrors.IsForbidden(err) {
		return err
	}
	for uid := range owners {
		revisions[uid] = nil
	}
	return nil
}

// checkOwner fails until the caller's owner is as new as the live one was at the takeover.
func (t *Tracker[T]) checkOwner(ctx context.Context, l *ledger, owner client.Object) error {
	revisions, key := l.controller.takeover.revisions, client.ObjectKeyFromObject(owner)
	atTakeover, isUnchecked := revisions[owner.GetUID()]
	if !isUnchecked {
		return nil
	}
	if atTakeover == nil {
		live := metadataOf(l.controller.kind)
		if err := t.live.Get(ctx, key, live); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("expectations: reading %s %s: %w", l.controller.kind.Kind, key, err)
		}
		atTakeover = revisionOf(live)
		revisions[owner.GetUID()] = atTakeover
	}
	if atTakeover.isAhead(owner) {
		return fmt.Errorf("expectations: %s %s is %w", l.controller.kind.Kind, key, ErrStaleOwner)
	}
	delete(revisions, owner.GetUID())
	return nil
}
