package expectations

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	var taken []entry
	t.locked(func() {
		if l.settle(seen); t.forTest { // It has no timer.
			l.ticked(seen, t.now(), 0)
		}
		due = l.due(seen)
		for _, e := range due {
			taken, e.cue = append(taken, *e), "" // A cue that comes during the read must count afresh.
		}
		if len(due) > maxGets {
			l.lists = min(l.lists+1, maxDoublings)
		} else if len(due) > 0 {
			l.lists = 0
		}
	})
	if len(due) == 0 {
		return nil
	}
	found, err := t.read(ctx, taken, seen)
	t.locked(func() {
		for i, e := range due {
			switch {
			case err != nil:
				e.cue = taken[i].cue
			case e.ended || e.state != taken[i].state:
			case l.verified(e, found[e.key], seen, t.now()):
				t.metrics.cleared.WithLabelValues(t.kind.GroupKind().String(), string(taken[i].cue)).Inc()
			}
		}
	})
	if err != nil {
		return fmt.Errorf("expectations: checking %s %s: %w", t.kind.Kind, taken[0].key, err)
	}
	return nil
}

// read returns what the API server holds under the entries' names. It asks for metadata alone if that will do.
func (t *Tracker[T]) read(ctx context.Context, entries []entry, seen *snapshot) (map[client.ObjectKey]client.Object, error) {
	whole := slices.ContainsFunc(entries, func(e entry) bool { return e.stale || e.state == pending && seen.passed(e.key, e.born) })
	found := map[client.ObjectKey]client.Object{}
	var namespaces []string
	for _, e := range entries {
		if len(entries) > maxGets && !t.forTest { // A test's client may hold its lists back.
			found[e.key], namespaces = nil, append(namespaces, e.key.Namespace)
			continue
		}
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
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		if _, err := t.eachLive(ctx, whole, &client.ListOptions{Namespace: namespace}, func(child client.Object) {
			if _, wanted := found[client.ObjectKeyFromObject(child)]; wanted {
				found[client.ObjectKeyFromObject(child)] = child
			}
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// eachLive lists from the API server, a page at a time, and returns the list's version.
func (t *Tracker[T]) eachLive(ctx context.Context, whole bool, options *client.ListOptions, visit func(client.Object)) (version string, err error) {
	for next := ""; ; {
		var list client.ObjectList = &metav1.PartialObjectMetadataList{TypeMeta: metadataOf(listKind(t.kind)).TypeMeta}
		if whole {
			list = t.newList()
		}
		if err := t.live.List(ctx, list, options, client.Limit(pageSize), client.Continue(next)); err != nil {
			return "", err
		}
		if err := each(list, visit); err != nil || list.GetContinue() == "" {
			return list.GetResourceVersion(), err
		}
		next = list.GetContinue()
	}
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(kind)
	return obj
}

func listKind(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "List")
}

// hasLeftSelector tells a child that has dropped out of the cache from one that was never in it, which would be made
// again and again. The cache's selector cannot be read, so it goes by what such selectors test: the phase and the labels.
func hasLeftSelector(e *entry, live client.Object) bool {
	for key, value := range e.labels {
		if now, ok := live.GetLabels()[key]; !ok || now != value {
			return true
		}
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(live) // What does not convert has no phase.
	phase, _, _ := unstructured.NestedString(fields, "status", "phase")
	return phase == "Failed" || phase == "Succeeded"
}
