package deletecheck

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

// holders has the objects of one kind that name something which their deletion needs. It is the store of a reflector.
// An informer would keep every other object too.
type holders struct {
	Options
	kind *capi.Type
	stop context.CancelFunc
	// tried is closed when the first list has ended, well or badly.
	tried     chan struct{}
	markTried func()

	mu      sync.Mutex
	objects map[types.UID]*capi.Object
	// byNeed is an index of objects. It is made when a delete asks for it, and dropped at any change.
	byNeed index
	// failure is why objects may be out of date: a list or a watch has failed, or a list is under way.
	failure error
}

// index has objects by the kind and name of what they need. It is never changed once it is made, so requests share it.
type index map[capi.Reference][]*capi.Object

func newIndex(objects map[types.UID]*capi.Object) index {
	byNeed := index{}
	for _, holder := range objects {
		for _, need := range holder.Needed() {
			need.Namespace = ""
			byNeed[need] = append(byNeed[need], holder)
		}
	}
	return byNeed
}

// listed carries an object through the reflector, so that no list is held whole.
type listed struct {
	metav1.PartialObjectMetadata
	object *capi.Object
}

// pagedOnly keeps the reflector from streaming its list, which it would hold whole until the end.
type pagedOnly struct{ cache.ListerWatcher }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }

func watchHolders(ctx context.Context, kind *capi.Type, o Options) *holders {
	h := &holders{Options: o, kind: kind, tried: make(chan struct{}), objects: map[types.UID]*capi.Object{}}
	h.beginList()
	h.markTried = sync.OnceFunc(func() { close(h.tried) })
	ctx, h.stop = context.WithCancel(ctx)
	source := monotonic.Wrap(&cache.ListWatch{
		ListFunc:  func(metav1.ListOptions) (runtime.Object, error) { return h.list(ctx) },
		WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) { return h.watch(ctx, options) },
	})
	reflector := cache.NewReflectorWithOptions(pagedOnly{source}, nil, h, cache.ReflectorOptions{Name: kind.GroupResource().String()})
	go reflector.RunWithContext(ctx)
	return h
}

func (h *holders) list(ctx context.Context) (runtime.Object, error) {
	h.beginList()
	list := &metav1.List{}
	version, err := h.Reader.ListWithVersion(ctx, kube.Query{Resource: h.kind.API(), Whole: true}, func(raw []byte) error {
		o, err := h.read(raw)
		if o != nil {
			list.Items = append(list.Items, runtime.RawExtension{Object: &listed{object: o}})
		}
		return err
	})
	list.ResourceVersion = version
	return list, h.note(ctx, err)
}

func (h *holders) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events, err := h.Dynamic.Resource(h.kind.API().GroupVersionResource).Watch(ctx, options)
	if err == nil { // The watch goes on from the last version, and so misses nothing.
		h.setFailure(nil)
	}
	return events, h.note(ctx, err)
}

// note records what an error of a list or a watch means for the answers, and returns it.
func (h *holders) note(ctx context.Context, err error) error {
	switch {
	case err == nil, ctx.Err() != nil, apierrors.IsResourceExpired(err):
	case apierrors.IsNotFound(err): // Its CRD has been deleted. Each user is read again before a refusal, and so is found gone.
		h.setFailure(nil)
	default:
		h.setFailure(fmt.Errorf("reading %s: %w", h.kind.GroupResource(), err))
		h.Errors.Report(telemetry.Order, err, "resource", h.kind.GroupResource().String())
	}
	return err
}

// beginList keeps an earlier failure, which says more.
func (h *holders) beginList() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure == nil {
		h.failure = fmt.Errorf("%s are still being listed", h.kind.GroupResource())
	}
}

func (h *holders) setFailure(failure error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failure = failure
	h.markTried()
}

// read decodes the fields that an object's relations depend on. It returns nil for an object that needs nothing.
func (h *holders) read(raw []byte) (*capi.Object, error) {
	record, err := capi.Decode(*h.kind, raw)
	o := capi.NewObject(h.kind, &record)
	if err != nil || len(o.Needed()) == 0 {
		return nil, err
	}
	o.Record = o.ForUses()
	return &o, nil
}

// Add implements cache.ReflectorStore.
func (h *holders) Add(item any) error { return h.Update(item) }

// Update implements cache.ReflectorStore.
func (h *holders) Update(item any) error {
	changed := item.(*unstructured.Unstructured)
	raw, err := changed.MarshalJSON()
	if err != nil {
		return err
	}
	o, err := h.read(raw)
	if o == nil {
		return errors.Join(err, h.Delete(item))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.objects[changed.GetUID()] = o
	h.byNeed = nil
	return nil
}

// Delete implements cache.ReflectorStore.
func (h *holders) Delete(item any) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if uid := item.(*unstructured.Unstructured).GetUID(); h.objects[uid] != nil {
		delete(h.objects, uid)
		h.byNeed = nil
	}
	return nil
}

// Replace implements cache.ReflectorStore.
func (h *holders) Replace(items []any, _ string) error {
	objects := make(map[types.UID]*capi.Object, len(items))
	for _, item := range items {
		o := item.(*listed).object
		objects[o.Meta.UID] = o
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.objects, h.byNeed = objects, nil
	h.failure = nil
	h.markTried()
	return nil
}

// Resync implements cache.ReflectorStore.
func (*holders) Resync() error { return nil }

func (h *holders) awaitFirstList(ctx context.Context) {
	select {
	case <-h.tried:
	case <-ctx.Done():
	}
}

// all returns the objects as they were last known, and an error if that may be out of date.
func (h *holders) all() (index, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byNeed == nil {
		h.byNeed = newIndex(h.objects)
	}
	return h.byNeed, h.failure
}
