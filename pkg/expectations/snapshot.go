package expectations

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// progress is how far a cache is known to have come.
type progress struct {
	// reached has a version for each namespace, and under "" one for all. It is nil if versions mean nothing.
	reached map[string]string
	// exact says that reached has the store's own version, which moves on even when nothing changes.
	exact bool
}

// passed reports whether the cache is known to have seen that version of the child.
func (p progress) passed(child client.ObjectKey, version string) bool {
	return atLeast(p.reached[""], version) || atLeast(p.reached[child.Namespace], version)
}

func (p progress) note(obj client.Object) {
	if p.reached != nil && !atLeast(p.reached[obj.GetNamespace()], obj.GetResourceVersion()) {
		p.reached[obj.GetNamespace()] = obj.GetResourceVersion()
	}
}

// followProgress returns a way to read an informer's progress in one namespace, or with "" in all.
func followProgress(informer cache.Informer) (func(namespace string) progress, error) {
	// Only the store's version will do, as the informer's runs ahead.
	if single, ok := informer.(interface{ GetStore() toolscache.Store }); ok {
		return func(string) progress {
			version := single.GetStore().LastStoreSyncResourceVersion()
			return progress{map[string]string{"": version}, version != ""}
		}, nil
	}
	// An informer for several namespaces hides its stores, but calls its handlers only after it has updated one.
	var mu sync.Mutex
	events := progress{reached: map[string]string{}}
	note := func(item any) {
		if obj, ok := item.(client.Object); ok {
			mu.Lock()
			defer mu.Unlock()
			events.note(obj)
		}
	}
	handler := toolscache.ResourceEventHandlerFuncs{AddFunc: note, DeleteFunc: note, UpdateFunc: func(_, item any) { note(item) }}
	_, err := informer.AddEventHandler(handler)
	return func(namespace string) progress {
		mu.Lock()
		defer mu.Unlock()
		if namespace == "" {
			return progress{reached: maps.Clone(events.reached)}
		}
		return progress{reached: map[string]string{namespace: events.reached[namespace]}}
	}, err
}

// snapshot is one list of an owner's children from the cache. They are the cache's own, and must not be changed.
type snapshot struct {
	progress
	ordered  []client.Object
	children map[client.ObjectKey]client.Object
}

// snapshot lists all of the owner's children, whatever group the caller asks about.
func (t *Tracker[T]) snapshot(ctx context.Context, l *ledger, opts ...client.ListOption) (*snapshot, error) {
	seen := &snapshot{progress: t.progress(l.owner.Namespace)} // Progress is read first, so that the list is at least that new.
	options := (&client.ListOptions{Namespace: l.owner.Namespace, UnsafeDisableDeepCopy: new(true)}).ApplyOptions(opts)
	if t.index != "" {
		owned := fields.OneTermEqualSelector(t.index, string(l.owner.UID))
		if options.FieldSelector != nil {
			owned = fields.AndSelectors(owned, options.FieldSelector)
		}
		options.FieldSelector = owned
	}
	list := t.newList()
	if err := t.cache.List(ctx, list, options); err != nil {
		return nil, fmt.Errorf("expectations: listing %s: %w", t.kind.Kind, err)
	}
	seen.children = make(map[client.ObjectKey]client.Object, meta.LenList(list))
	return seen, each(list, func(child client.Object) {
		if l.controls(child) {
			seen.ordered = append(seen.ordered, child)
			seen.children[client.ObjectKeyFromObject(child)] = child
			seen.note(child)
		}
	})
}

func each(list client.ObjectList, visit func(client.Object)) error {
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj, ok := item.(client.Object)
		if !ok {
			return fmt.Errorf("expectations: the list holds a %T", item)
		}
		visit(obj)
		return nil
	})
}

// find returns the entry's own child, if it is listed.
func (s *snapshot) find(e *entry) client.Object {
	if child := s.children[e.key]; child != nil && uidOf(child) == e.uid {
		return child
	}
	return nil
}

// atLeast and newer are false if either version is not a number.
func atLeast(a, b string) bool {
	if a == "" || b == "" { // The usual case, which would otherwise allocate an error.
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order >= 0
}

func newer(a, b string) bool { return a != b && atLeast(a, b) }
