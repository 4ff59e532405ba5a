package expectations

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// takeover is where a new leader's cache differed from the API server. As a standby it may have been stalled, while the
// old leader created and deleted.
type takeover struct {
	mu sync.Mutex
	// listed has the namespaces that have been compared, with "" for all. If that is false, each needs a list of its own.
	listed map[string]bool
	// differences wait, by owner, for its first Observe.
	differences map[types.UID][]*entry
	gaps        []gap
}

// gap is the history that a cache had yet to see when it was compared. A child may have come and gone in it.
type gap struct {
	namespace string
	from      progress
	until     string
	// checked are its children that need no read: those that outlived it, and those that have had one.
	checked sets.Set[types.UID]
}

// doubtGhosts has a child checked that the cache has learnt of from a gap.
func (t *Tracker[T]) doubtGhosts(l *ledger, seen *snapshot) {
	o := &l.controller.takeover
	o.mu.Lock()
	defer o.mu.Unlock()
	o.gaps = slices.DeleteFunc(o.gaps, func(g gap) bool { return seen.exact && atLeast(seen.reached[""], g.until) })
	for _, g := range o.gaps {
		for _, child := range seen.ordered {
			key, version := client.ObjectKeyFromObject(child), child.GetResourceVersion()
			if (g.namespace == "" || g.namespace == key.Namespace) && atLeast(g.until, version) && !g.from.passed(key, version) &&
				child.GetLabels()[ExpectedLabel] == "true" && !g.checked.Has(child.GetUID()) {
				g.checked.Insert(child.GetUID())
				t.locked(func() { l.doubt(child, cueCache, t.now()) })
			}
		}
	}
}

// inherit adds to the ledger what the takeover has found of its owner's children.
func (t *Tracker[T]) inherit(ctx context.Context, l *ledger) error {
	if t.forTest {
		return nil
	}
	o := &l.controller.takeover
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.listed == nil {
		o.listed, o.differences = map[string]bool{}, map[types.UID][]*entry{}
	}
	for _, namespace := range t.namespaces {
		if _, tried := o.listed[namespace]; !tried {
			err := t.compare(ctx, l.controller, namespace)
			if err != nil && !apierrors.IsForbidden(err) {
				return err
			}
			o.listed[namespace] = err == nil
		}
	}
	// A controller may have rights in some namespaces only, and not have named them.
	if own := l.owner.Namespace; own != "" && !o.listed[""] && !o.listed[own] {
		if err := t.compare(ctx, l.controller, own); err != nil {
			return err
		}
		o.listed[own] = true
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

func (t *Tracker[T]) compare(ctx context.Context, c *controller, namespace string) error {
	ours := &client.ListOptions{Namespace: namespace, LabelSelector: labels.SelectorFromSet(labels.Set{ExpectedLabel: "true"})}
	// The cache comes first, so that it is the older of the two.
	g := gap{namespace: namespace, from: t.progress(namespace), checked: sets.New[types.UID]()}
	list, cached := t.newList(), map[types.UID]client.Object{}
	err := t.cache.List(ctx, list, &client.ListOptions{LabelSelector: ours.LabelSelector}, client.UnsafeDisableDeepCopy)
	if err == nil {
		err = each(list, func(child client.Object) {
			cached[child.GetUID()] = child
			g.from.note(child)
		})
	}
	found := map[types.UID][]*entry{}
	differs := func(child client.Object, s state) {
		if owner := metav1.GetControllerOfNoCopy(child); owner != nil && kindOf(owner) == c.kind.GroupKind() {
			e := &entry{
				state: s, cue: cueCache, since: t.now(), key: client.ObjectKeyFromObject(child), uid: child.GetUID(), inherited: true,
				born: child.GetResourceVersion(), version: child.GetResourceVersion(), stale: s != doubted, listed: s == doubted,
			}
			found[owner.UID] = append(found[owner.UID], e)
		}
	}
	if err == nil {
		g.until, err = t.eachLive(ctx, false, ours, func(live client.Object) {
			unseen := !g.from.passed(client.ObjectKeyFromObject(live), live.GetResourceVersion())
			if unseen {
				g.checked.Insert(live.GetUID())
			}
			switch known := cached[live.GetUID()]; {
			case known == nil && unseen:
				differs(live, pending)
			case known != nil && sameStanding(known, live):
				delete(cached, live.GetUID())
			}
		})
	}
	if err != nil {
		return fmt.Errorf("expectations: looking for the %s objects of an earlier leader: %w", t.kind.Kind, err)
	}
	_ = each(list, func(child client.Object) { // It has passed once.
		if cached[child.GetUID()] != nil && (namespace == "" || namespace == child.GetNamespace()) {
			differs(child, doubted)
		}
	})
	c.takeover.gaps = append(c.takeover.gaps, g)
	for owner, entries := range found {
		c.takeover.differences[owner] = append(c.takeover.differences[owner], entries...)
	}
	return nil
}

func sameStanding(a, b client.Object) bool {
	first, second := metav1.GetControllerOfNoCopy(a), metav1.GetControllerOfNoCopy(b)
	return first != nil && second != nil && first.UID == second.UID && (a.GetDeletionTimestamp() == nil) == (b.GetDeletionTimestamp() == nil)
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
