package expectations

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// maxGets is how many children are read one by one. For more, a list is cheaper.
	maxGets = 10
	// pageSize bounds the memory for one page of a list.
	pageSize = 5000
	// maxDoublings caps the back-off of rechecks that take a list.
	maxDoublings = 3
)

// verify settles each entry that has a cue by a live read.
func (t *Tracker[T]) verify(ctx context.Context, l *ledger, seen *snapshot) error {
	var due []*entry
	var before []entry
	t.locked(func() { due, before = t.takeDue(l, seen) })
	if len(due) == 0 {
		return nil
	}
	whole := slices.ContainsFunc(before, func(e entry) bool { return e.unseen || e.state.stored() && seen.passed(e.key, e.born) })
	found, err := t.read(ctx, before, whole)
	t.locked(func() {
		for i, e := range due {
			switch {
			case err != nil:
				e.cue = before[i].cue
			case e.state != before[i].state: // Something newer has been learnt meanwhile.
			case l.verified(e, finding{found[e.key], whole}, seen, t.now()):
				t.metrics.cleared.WithLabelValues(t.kind.GroupKind().String(), string(before[i].cue)).Inc()
			}
		}
	})
	if err != nil {
		return fmt.Errorf("expectations: checking %s %s: %w", t.kind.Kind, before[0].key, err)
	}
	return nil
}

// takeDue returns the entries that have a cue, and a copy of each as it was. It clears the cues, as one that comes during
// the read must count afresh.
func (t *Tracker[T]) takeDue(l *ledger, seen *snapshot) (due []*entry, before []entry) {
	l.settle(seen)
	if t.forTest { // It has no timer.
		l.expire(seen, t.now())
		for _, e := range l.waiting(t.now()) {
			e.recheck()
		}
	}
	due = l.due(seen)
	for _, e := range due {
		before = append(before, *e)
		e.cue = ""
	}
	if len(due) > maxGets {
		l.lists = min(l.lists+1, maxDoublings)
	} else if len(due) > 0 {
		l.lists = 0
	}
	return due, before
}

// byKey has what the API server holds under some names.
type byKey = map[client.ObjectKey]client.Object

func (t *Tracker[T]) read(ctx context.Context, entries []entry, whole bool) (byKey, error) {
	keys := sets.New[client.ObjectKey]()
	for _, e := range entries {
		keys.Insert(e.key)
	}
	if len(entries) > maxGets && !t.forTest { // A test's client may hold its lists back.
		return t.readByList(ctx, keys, whole)
	}
	found := byKey{}
	for _, e := range entries {
		var child client.Object = metadataOf(t.kind)
		if whole {
			child = clone(t.empty)
		}
		if err := t.live.Get(ctx, e.key, child); err == nil {
			found[e.key] = child
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return found, nil
}

func (t *Tracker[T]) readByList(ctx context.Context, keys sets.Set[client.ObjectKey], whole bool) (byKey, error) {
	namespaces := sets.New[string]()
	for key := range keys {
		namespaces.Insert(key.Namespace)
	}
	empty := metadataListOf(t.kind)
	if whole {
		empty = t.newList()
	}
	found := byKey{}
	for namespace := range namespaces {
		_, err := t.eachLive(ctx, empty, namespace, func(child client.Object) {
			if key := client.ObjectKeyFromObject(child); keys.Has(key) {
				found[key] = child
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// eachLive lists from the API server, a page at a time, and returns the list's version.
func (t *Tracker[T]) eachLive(ctx context.Context, empty client.ObjectList, namespace string, visit func(client.Object)) (string, error) {
	for token := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		if err := t.live.List(ctx, page, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(token)); err != nil {
			return "", err
		}
		if err := each(page, visit); err != nil {
			return "", err
		}
		token = page.GetContinue()
		if token == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func metadataListOf(kind schema.GroupVersionKind) client.ObjectList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metadataOf(listKind(kind)).TypeMeta}
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(kind)
	return obj
}

func listKind(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "List")
}
