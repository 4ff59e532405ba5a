package coverage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

const (
	// crdPoll is how often an absent resource is looked for.
	crdPoll = 5 * time.Second
	// pageSize keeps each request to the API server short.
	pageSize = 100
)

// source is a metadata informer on a resource that need not exist yet.
type source struct {
	cache.SharedIndexInformer
	// resource is set before the informer holds anything.
	resource atomic.Pointer[capi.Resource]
	name     schema.GroupResource
	// failing says that the last list or watch failed, so the informer's objects may be stale.
	failing atomic.Bool
}

// current reports whether what the source holds can be counted.
func (s *source) current() bool { return s.HasSynced() && !s.failing.Load() }

// kept says what a source holds.
type kept struct {
	// labels and annotations are kept beside the labels of the source's selector.
	labels, annotations []string
	// onlyTerminating leaves out the live objects, which are nearly all.
	onlyTerminating bool
	// reduce, if set, does all the trimming.
	reduce func(*metav1.ObjectMeta)
}

func (k kept) holds(obj *metav1.PartialObjectMetadata) bool {
	return !k.onlyTerminating || obj.DeletionTimestamp != nil
}

// filter turns the creation or change of an object that is not held into a bookmark, which only moves the watch on. No object stops
// terminating, so none that is held needs such an event.
func (k kept) filter(event watch.Event) (watch.Event, bool) {
	obj, isObject := event.Object.(*metav1.PartialObjectMetadata)
	if isObject && (event.Type == watch.Added || event.Type == watch.Modified) && !k.holds(obj) {
		version := metav1.ObjectMeta{ResourceVersion: obj.ResourceVersion}
		return watch.Event{Type: watch.Bookmark, Object: &metav1.PartialObjectMetadata{ObjectMeta: version}}, true
	}
	return event, true
}

func (b *Backfill) newSource(resource schema.GroupResource, selector labels.Selector, keep kept) *source {
	s := &source{name: resource}
	b.sources = append(b.sources, s)
	trim := trimmer(selector, keep)
	// The version is looked up for each list and watch, as an upgrade may stop serving the last one.
	find := func(ctx context.Context) (capi.Resource, error) {
		found, err := b.await(ctx, resource)
		if err == nil {
			s.resource.Store(&found)
		}
		return found, err
	}
	s.SharedIndexInformer = monotonic.NewInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (_ runtime.Object, err error) {
			defer func() { s.failing.Store(err != nil) }()
			found, err := find(ctx)
			if err != nil {
				return nil, err
			}
			return b.list(ctx, kube.Query{Resource: found, Selector: selector.String()}, keep, trim)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (_ watch.Interface, err error) {
			defer func() { s.failing.Store(err != nil) }()
			found, err := find(ctx)
			if err != nil {
				return nil, err
			}
			options.LabelSelector = selector.String()
			events, err := b.Metadata.Resource(found.GroupVersionResource).Watch(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(events, keep.filter), nil
		},
	}, &metav1.PartialObjectMetadata{}, 0, cache.Indexers{cache.NamespaceIndex: func(item any) ([]string, error) {
		return []string{capi.NamespaceOf(resource, &item.(*metav1.PartialObjectMetadata).ObjectMeta)}, nil
	}})

	// These calls fail only on an informer that has started.
	_ = s.SetTransform(func(item any) (any, error) {
		if obj, ok := item.(*metav1.PartialObjectMetadata); ok {
			trim(obj)
		}
		return item, nil
	})
	_ = s.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) {
		if ctx.Err() == nil {
			s.failing.Store(true)
			b.Errors.Report(telemetry.Backfill, err, "resource", resource.String())
		}
	})
	return s
}

// list trims each object as it comes, so that none is held with its managedFields.
func (b *Backfill) list(
	ctx context.Context, q kube.Query, keep kept, trim func(*metav1.PartialObjectMetadata),
) (_ runtime.Object, err error) {
	list := &metav1.PartialObjectMetadataList{}
	reader := kube.Reader{Discovery: b.Discovery, PageSize: pageSize}
	list.ResourceVersion, err = reader.ListWithVersion(ctx, q, func(raw []byte) error {
		var obj metav1.PartialObjectMetadata
		err := json.Unmarshal(raw, &obj)
		if keep.holds(&obj) {
			trim(&obj)
			list.Items = append(list.Items, obj)
		}
		return err
	})
	return list, err
}

func (b *Backfill) await(ctx context.Context, resource schema.GroupResource) (found capi.Resource, err error) {
	logged := false
	err = wait.PollUntilContextCancel(ctx, crdPoll, true, func(ctx context.Context) (bool, error) {
		found, err = kube.Find(ctx, b.Discovery, resource)
		if !errors.Is(err, kube.ErrAbsent) {
			return true, err
		}
		if !logged {
			b.Log.Info("Waiting for the resource to be installed", "resource", resource.String())
			logged = true
		}
		return false, nil
	})
	return found, err
}

func trimmer(selector labels.Selector, keep kept) func(*metav1.PartialObjectMetadata) {
	keys := keep.labels
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		keys = append(keys, requirement.Key())
	}
	return func(obj *metav1.PartialObjectMetadata) {
		if keep.reduce != nil {
			obj.TypeMeta = metav1.TypeMeta{}
			keep.reduce(&obj.ObjectMeta)
			return
		}
		*obj = metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID, ResourceVersion: obj.ResourceVersion,
			DeletionTimestamp: obj.DeletionTimestamp, Finalizers: obj.Finalizers,
			Labels: pick(obj.Labels, keys), Annotations: pick(obj.Annotations, keep.annotations),
		}}
	}
}

func pick(from map[string]string, keys []string) (picked map[string]string) {
	for _, key := range keys {
		if value, ok := from[key]; ok {
			if picked == nil {
				picked = map[string]string{}
			}
			picked[key] = value
		}
	}
	return picked
}

// each calls visit for every object that the informer holds.
func (s *source) each(visit func(*metav1.ObjectMeta)) {
	for _, item := range s.GetStore().List() {
		visit(&item.(*metav1.PartialObjectMetadata).ObjectMeta)
	}
}

// eachIn calls visit for every object of one namespace that the informer holds.
func (s *source) eachIn(namespace string, visit func(*metav1.ObjectMeta)) {
	items, _ := s.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // The index exists.
	for _, item := range items {
		visit(&item.(*metav1.PartialObjectMetadata).ObjectMeta)
	}
}

func (s *source) get(name cache.ObjectName) *metav1.ObjectMeta {
	if item, ok, _ := s.GetStore().GetByKey(name.String()); ok {
		return &item.(*metav1.PartialObjectMetadata).ObjectMeta
	}
	return nil
}

// onChange calls visit for each object that is added or updated. Call it before the informer starts.
func (s *source) onChange(visit func(*metav1.ObjectMeta)) {
	added := func(item any) { visit(&item.(*metav1.PartialObjectMetadata).ObjectMeta) }
	_, _ = s.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: added, UpdateFunc: func(_, item any) { added(item) }})
}
