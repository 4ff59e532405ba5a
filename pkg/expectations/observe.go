package expectations

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrNotListed means that a child is alive, but was never within the cache's selector. Creating another would only
// repeat the mistake, so the child stays pending until it is listed or deleted.
var ErrNotListed = errors.New("alive, but outside the selector of the cache")

// View is an owner's children, corrected for the cache's lag. The owner has len(Active) + Pending of them.
type View[T client.Object] struct {
	// Active are the listed children that are neither terminating nor known to be gone.
	Active []T
	// Terminating are the children that have been deleted, and are not known to be gone. One that the cache has not
	// caught up with has no deletionTimestamp.
	Terminating []T
	// Unlisted are the children that the list does not show yet, one for each name. Count their indexes as taken. Each is as
	// the API server returned it, unless its Create is still under way: then it has no UID, and must not be updated.
	Unlisted []T
	// Pending is len(Unlisted).
	Pending int
}

// Observe lists the children that the owner controls from the cache, and settles its expectations against that list.
// A label selector or a namespace picks one group of them, in every field of the view. A field selector applies only to
// those that are listed.
//
// It calls the API server for an expectation that has a cue, and once when a controller starts, to find what an
// earlier leader did. The view is valid if the error is nil or ErrNotListed. It is not with ErrStaleOwner.
func (t *Tracker[T]) Observe(ctx context.Context, owner client.Object, opts ...client.ListOption) (View[T], error) {
	l, err := t.open(owner)
	if err != nil {
		return View[T]{}, err
	}
	defer t.close(l)
	// Calls take turns, or an older list could be counted after a newer one had fulfilled a create.
	l.observing.Lock()
	defer l.observing.Unlock()

	if err := t.inherit(ctx, l, owner); err != nil {
		return View[T]{}, err
	}
	seen, err := t.snapshot(ctx, l)
	if err != nil {
		return View[T]{}, err
	}
	t.doubtGhosts(l, seen)
	g := group{ListOptions: new(client.ListOptions).ApplyOptions(opts)}
	if g.FieldSelector != nil && !g.FieldSelector.Empty() { // Only the cache's indexes can answer that.
		if g.matching, err = t.snapshot(ctx, l, client.MatchingFieldsSelector{Selector: g.FieldSelector}); err != nil {
			return View[T]{}, err
		}
	}
	if err := t.verify(ctx, l, seen); err != nil {
		return View[T]{}, err
	}

	var shared View[client.Object]
	t.locked(func() {
		l.settle(seen) // Again, and under the same lock as the count: a Create may have returned meanwhile.
		shared, err = l.view(seen, g)
	})
	if err != nil {
		err = fmt.Errorf("expectations: %s %w", t.kind.Kind, err)
	}
	copies := func(children []client.Object) (own []T) {
		for _, child := range children {
			own = append(own, clone(child).(T))
		}
		return own
	}
	return View[T]{copies(shared.Active), copies(shared.Terminating), copies(shared.Unlisted), len(shared.Unlisted)}, err
}

// group is the part of an owner's children that a caller asks about.
type group struct {
	*client.ListOptions
	// matching holds the children that meet the caller's field selector, if there is one.
	matching *snapshot
}

func (g group) has(child client.Object) bool {
	return within(g.Namespace, child) && (g.LabelSelector == nil || g.LabelSelector.Matches(labels.Set(child.GetLabels())))
}

func (l *ledger) view(seen *snapshot, g group) (view View[client.Object], err error) {
	for _, child := range seen.ordered {
		key := client.ObjectKeyFromObject(child)
		if !g.has(child) || g.matching != nil && g.matching.children[key] == nil {
			continue
		}
		switch own := l.find(key, uidOf(child)); {
		case own != nil && own.state.hidden():
		case child.GetDeletionTimestamp() != nil, own != nil && own.state.leaving():
			view.Terminating = append(view.Terminating, child)
		case !l.supersedes(child):
			view.Active = append(view.Active, child)
		}
	}
	names := sets.New[client.ObjectKey]() // Two creates of one name can make only one child.
	for _, e := range l.open() {
		switch {
		case e.object == nil || !g.has(e.object):
		case e.state.leaving() && seen.find(e) == nil:
			view.Terminating = append(view.Terminating, e.object)
		case e.state.expected() && !names.Has(e.key):
			names.Insert(e.key)
			view.Unlisted = append(view.Unlisted, e.object)
			if e.state.stored() && e.outside && err == nil {
				err = fmt.Errorf("%s is %w", e.key, ErrNotListed)
			}
		}
	}
	return view, err
}

// supersedes reports whether an entry knows better than the cache what holds a listed child's name. A name holds one object
// at a time, so an older namesake is gone. One of unknown age is left to Unlisted.
func (l *ledger) supersedes(child client.Object) bool {
	for _, e := range l.byName[client.ObjectKeyFromObject(child)] {
		version := child.GetResourceVersion()
		knowsLater := e.state != vacant && newer(e.version, version)
		mayKnowLater := e.state.expected() && !atLeast(version, e.version)
		if knowsLater || mayKnowLater {
			return true
		}
	}
	return false
}
