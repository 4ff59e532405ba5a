package expectations

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrNotListed means that a child is alive, but outside the cache's selector or the one given to Observe. Creating
// another would only repeat the mistake, so the child stays pending until it is listed or deleted.
var ErrNotListed = errors.New("alive, but outside the selector of the cache or the list")

// View is an owner's children, corrected for the cache's lag. The owner has len(Active) + Pending of them.
type View[T client.Object] struct {
	// Active are the listed children that are neither terminating nor known to be gone.
	Active []T
	// Terminating are the listed children that have a deletionTimestamp.
	Terminating []T
	// Pending counts the creates that the list does not show yet.
	Pending int
}

// Observe lists the children that the owner controls from the cache, and settles its expectations against that list.
// Give it the same options each time for one owner. It calls the API server only for an expectation that has a cue.
//
// The view is valid if the error is nil or ErrNotListed.
func (t *Tracker[T]) Observe(ctx context.Context, owner client.Object, opts ...client.ListOption) (View[T], error) {
	l, err := t.open(owner)
	if err != nil {
		return View[T]{}, err
	}
	defer t.close(l)
	// One at a time, or an older list could be counted after a newer one had fulfilled a create.
	l.observing.Lock()
	defer l.observing.Unlock()

	children, seen, err := t.list(ctx, owner, opts)
	if err != nil {
		return View[T]{}, fmt.Errorf("expectations: listing %s: %w", t.kind.Kind, err)
	}
	if err := t.verify(ctx, l, seen); err != nil {
		return View[T]{}, err
	}

	var view View[T]
	t.locked(func() {
		l.settle(seen) // Again, and under the same lock as the count: a Create may have returned meanwhile.
		hidden := l.hidden(seen)
		for _, child := range children {
			switch {
			case child.GetDeletionTimestamp() != nil:
				view.Terminating = append(view.Terminating, child)
			case !hidden.Has(child.GetUID()):
				view.Active = append(view.Active, child)
			}
		}
		view.Pending = l.pending()
		for _, e := range l.entries {
			if e.state == pending && e.outside {
				err = errors.Join(err, fmt.Errorf("expectations: %s %s is %w", t.kind.Kind, e.key, ErrNotListed))
			}
		}
	})
	return view, err
}

// verify settles each entry that has a cue by a live GET.
func (t *Tracker[T]) verify(ctx context.Context, l *ledger, seen *snapshot) error {
	var due []*entry
	t.locked(func() {
		l.settle(seen)
		due = l.due(seen)
	})
	for _, e := range due {
		var taken entry
		t.locked(func() { taken, e.cue = *e, "" }) // A cue that comes during the GET must count afresh.
		live, err := t.get(ctx, t.kind, taken.key)
		t.locked(func() {
			if err != nil {
				e.cue = taken.cue
			} else if l.verified(e, live, seen) {
				clearedTotal.WithLabelValues(t.kind.GroupKind().String(), string(taken.cue)).Inc()
			}
		})
		if err != nil {
			return fmt.Errorf("expectations: checking %s %s: %w", t.kind.Kind, taken.key, err)
		}
	}
	return nil
}

func (t *Tracker[T]) list(ctx context.Context, owner client.Object, opts []client.ListOption) ([]T, *snapshot, error) {
	options := (&client.ListOptions{Namespace: owner.GetNamespace()}).ApplyOptions(opts)
	owned := fields.OneTermEqualSelector(t.index, string(owner.GetUID()))
	if options.FieldSelector != nil && !options.FieldSelector.Empty() {
		owned = fields.AndSelectors(owned, options.FieldSelector)
	}
	options.FieldSelector = owned

	seen := newSnapshot(t.cacheVersion(ctx)) // First, so that the list is at least that new.
	list := t.newList()
	if err := t.cache.List(ctx, list, options); err != nil {
		return nil, nil, err
	}
	var children []T
	err := meta.EachListItem(list, func(item runtime.Object) error {
		child, ok := item.(T)
		if !ok {
			return fmt.Errorf("the list holds a %T", item)
		}
		children = append(children, child)
		seen.add(child)
		return nil
	})
	return children, seen, err
}

func listMaker(child client.Object, kind schema.GroupVersionKind, scheme *runtime.Scheme) (func() client.ObjectList, error) {
	kind.Kind += "List"
	var empty runtime.Object = &unstructured.UnstructuredList{}
	if _, ok := child.(runtime.Unstructured); !ok {
		var err error
		if empty, err = scheme.New(kind); err != nil {
			return nil, err
		}
	}
	empty.GetObjectKind().SetGroupVersionKind(kind)
	if _, ok := empty.(client.ObjectList); !ok {
		return nil, fmt.Errorf("%s is not a list", kind)
	}
	return func() client.ObjectList { return empty.DeepCopyObject().(client.ObjectList) }, nil
}
