package backfill

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

const (
	// crdPoll is how often an absent resource is looked for.
	crdPoll = 5 * time.Second
	// pageSize bounds how many objects are held with their managedFields.
	pageSize = 100
)

// source is a metadata informer on a resource that need not exist yet.
type source struct {
	cache.SharedIndexInformer
	// resource is set before the informer holds anything.
	resource atomic.Pointer[discovery.Resource]
	name     schema.GroupResource
	// failing says that the last list or watch failed, so what it holds may be stale.
	failing atomic.Bool
}

// current reports whether what the source holds can be counted.
func (s *source) current() bool { return s.HasSynced() && !s.failing.Load() }

// kept names the labels and annotations that a source holds, beside those of its selector.
type kept struct{ labels, annotations []string }

func (b *Backfill) newSource(resource schema.GroupResource, selector labels.Selector, keep kept) *source {
	s := &source{name: resource}
	b.sources = append(b.sources, s)
	trim := trimmer(selector, keep)
	// The version is looked up for each list and watch, as an upgrade may stop serving the last one.
	connect := func(ctx context.Context, options *metav1.ListOptions) (metadata.ResourceInterface, error) {
		found, err := b.await(ctx, resource)
		if err != nil {
			return nil, err
		}
		s.resource.Store(&found)
		options.LabelSelector = selector.String()
		return b.Metadata.Resource(found.GroupVersionResource), nil
	}
	s.SharedIndexInformer = monotonic.NewInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (_ runtime.Object, err error) {
			defer func() { s.failing.Store(err != nil) }()
			client, err := connect(ctx, &options)
			if err != nil {
				return nil, err
			}
			return listAll(ctx, client, options.LabelSelector, trim)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (_ watch.Interface, err error) {
			defer func() { s.failing.Store(err != nil) }()
			client, err := connect(ctx, &options)
			if err != nil {
				return nil, err
			}
			return client.Watch(ctx, options)
		},
	}, &metav1.PartialObjectMetadata{}, 0, cache.Indexers{cache.NamespaceIndex: func(item any) ([]string, error) {
		return []string{discovery.NamespaceOf(resource, &item.(*metav1.PartialObjectMetadata).ObjectMeta)}, nil
	}})

	// These fail only on an informer that has started.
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

// listAll does the paging itself, and fails if a continue token expires. Left to the reflector, that would be followed
// by one request for everything, with all its managedFields.
func listAll(
	ctx context.Context, client metadata.ResourceInterface, selector string, trim func(*metav1.PartialObjectMetadata),
) (runtime.Object, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := client.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			trim(&page.Items[i])
		}
		return page, nil
	})
	pages.PageSize, pages.FullListIfExpired = pageSize, false
	list, _, err := pages.ListWithAlloc(ctx, metav1.ListOptions{LabelSelector: selector})
	return list, err
}

func (b *Backfill) await(ctx context.Context, resource schema.GroupResource) (found discovery.Resource, err error) {
	logged := false
	err = wait.PollUntilContextCancel(ctx, crdPoll, true, func(ctx context.Context) (bool, error) {
		found, err = discovery.Find(ctx, b.Discovery, resource)
		if !errors.Is(err, discovery.ErrAbsent) {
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

// eachIn is each for one namespace.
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
