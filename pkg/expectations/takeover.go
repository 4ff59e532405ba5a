package expectations

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// takeover is where a new leader's cache differed from the API server. As a standby it may have been stalled, while the
// old leader created and deleted. That leader may not have used the tracker, so no label is asked for.
type takeover struct {
	mu sync.Mutex
	// listed has the namespaces that have been compared, with "" for all. If the item for "" is false, each namespace needs a list of
	// its own.
	listed map[string]bool
	// differences wait, by owner, for its first Observe.
	differences map[types.UID][]*entry
	// revisions holds the live revision of each owner that had children, until a caller passes an owner that is as new. An item is nil
	// if the owner is yet to be read.
	revisions map[types.UID]*revision
	gaps      []gap
}

// gap is the history that a cache had yet to see when it was compared. A child may have come and gone in it.
type gap struct {
	namespace string
	from      progress
	until     string
	// checked holds the children that need no read, as they outlived the gap or have been read.
	checked sets.Set[types.UID]
}

// holds reports whether the cache has learnt of that version of a child from the gap.
func (g gap) holds(child client.Object) bool {
	version := child.GetResourceVersion()
	return within(g.namespace, child) && atLeast(g.until, version) && !g.from.passed(client.ObjectKeyFromObject(child), version)
}

func within(namespace string, obj client.Object) bool {
	return namespace == metav1.NamespaceAll || namespace == obj.GetNamespace()
}

// doubtGhosts has each child checked that may have come and gone in a gap.
func (t *Tracker[T]) doubtGhosts(l *ledger, seen *snapshot) {
	o := &l.controller.takeover
	o.mu.Lock()
	defer o.mu.Unlock()
	o.gaps = slices.DeleteFunc(o.gaps, func(g gap) bool { return seen.exact && atLeast(seen.reached[""], g.until) })
	for _, g := range o.gaps {
		for _, child := range seen.ordered {
			if g.holds(child) && !g.checked.Has(child.GetUID()) {
				g.checked.Insert(child.GetUID())
				t.locked(func() { l.doubt(child, cueCache, t.now()) })
			}
		}
	}
}

// readable returns the namespaces in which a list is known to be allowed, or else the given ones.
func (o *takeover) readable(otherwise []string) (namespaces []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for namespace, allowed := range o.listed {
		if allowed {
			namespaces = append(namespaces, namespace)
		}
	}
	if namespaces == nil {
		return otherwise
	}
	return namespaces
}

// inherit adds to the ledger what the takeover has found of its owner's children.
func (t *Tracker[T]) inherit(ctx context.Context, l *ledger, owner client.Object) error {
	if t.forTest {
		return nil
	}
	o := &l.controller.takeover
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := t.compareOnce(ctx, l.controller, owner.GetNamespace()); err != nil {
		return err
	}
	if err := t.checkOwner(ctx, l, owner); err != nil {
		return err
	}
	t.locked(func() {
		for _, e := range o.differences[l.owner.UID] {
			if l.find(e.key, e.uid) == nil {
				l.add(e)
			}
		}
	})
	delete(o.differences, l.owner.UID)
	return nil
}

func (t *Tracker[T]) compareOnce(ctx context.Context, c *controller, own string) error {
	o := &c.takeover
	if o.listed == nil {
		o.listed = map[string]bool{}
		o.differences = map[types.UID][]*entry{}
		o.revisions = map[types.UID]*revision{}
	}
	for _, namespace := range t.namespaces {
		if _, tried := o.listed[namespace]; tried {
			continue
		}
		err := t.compare(ctx, c, namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		o.listed[namespace] = err == nil
	}
	// A controller may have rights in some namespaces only, and not have named them.
	if own == "" || o.listed[""] || o.listed[own] {
		return nil
	}
	err := t.compare(ctx, c, own)
	o.listed[own] = err == nil
	return err
}

// comparison is a comparison of the cache with the API server, in one namespace or in all.
type comparison struct {
	gap
	// cached holds the cache's children, in its order. alike holds the children that the API server has in the same standing.
	cached []client.Object
	alike  sets.Set[types.UID]
	// missing are the live children that the cache has yet to see.
	missing []client.Object
	owners  sets.Set[types.UID]
}

// compare reads the cache, the children and then the owners, so that each is at least as new as the one before.
func (t *Tracker[T]) compare(ctx context.Context, c *controller, namespace string) error {
	found := &comparison{
		gap:   gap{namespace: namespace, from: t.progress(namespace), checked: sets.New[types.UID]()},
		alike: sets.New[types.UID](), owners: sets.New[types.UID](),
	}
	err := t.compareChildren(ctx, c, found)
	if err == nil {
		err = t.noteRevisions(ctx, c, namespace, found.owners)
	}
	if err != nil {
		return fmt.Errorf("expectations: looking for the %s objects of an earlier leader: %w", t.kind.Kind, err)
	}

	o := &c.takeover
	note := func(child client.Object, e entry) {
		e.cue, e.since = cueCache, t.now()
		e.key, e.uid = client.ObjectKeyFromObject(child), child.GetUID()
		e.born, e.version = child.GetResourceVersion(), child.GetResourceVersion()
		owner := metav1.GetControllerOfNoCopy(child).UID
		o.differences[owner] = append(o.differences[owner], &e)
	}
	for _, child := range found.missing {
		note(child, entry{state: inherited, unseen: true})
	}
	for _, child := range found.cached {
		if !found.alike.Has(child.GetUID()) {
			note(child, entry{state: doubted, listed: true})
		}
	}
	o.gaps = append(o.gaps, found.gap)
	return nil
}

func (t *Tracker[T]) compareChildren(ctx context.Context, c *controller, found *comparison) error {
	list, byUID := t.newList(), map[types.UID]client.Object{}
	if err := t.cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	err := each(list, func(child client.Object) {
		found.from.note(child)
		if owner := metav1.GetControllerOfNoCopy(child); c.owns(owner) && within(found.namespace, child) {
			found.cached = append(found.cached, child)
			found.owners.Insert(owner.UID)
			byUID[child.GetUID()] = child
		}
	})
	if err != nil {
		return err
	}
	found.until, err = t.eachLive(ctx, metadataListOf(t.kind), found.namespace, func(live client.Object) {
		owner := metav1.GetControllerOfNoCopy(live)
		if !c.owns(owner) {
			return
		}
		found.owners.Insert(owner.UID)
		isNew := !found.from.passed(client.ObjectKeyFromObject(live), live.GetResourceVersion())
		if isNew {
			found.checked.Insert(live.GetUID())
		}
		switch cached := byUID[live.GetUID()]; {
		case cached == nil && isNew:
			found.missing = append(found.missing, live)
		case cached != nil && sameStanding(cached, live):
			found.alike.Insert(live.GetUID())
		}
	})
	return err
}

func sameStanding(a, b client.Object) bool {
	sameOwner := metav1.GetControllerOfNoCopy(a).UID == metav1.GetControllerOfNoCopy(b).UID
	return sameOwner && (a.GetDeletionTimestamp() == nil) == (b.GetDeletionTimestamp() == nil)
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
