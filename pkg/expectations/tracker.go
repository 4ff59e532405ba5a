package expectations

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// Option changes a default of New.
type Option func(*options)

type options struct {
	recheck    time.Duration
	namespaces []string
}

// WithRecheck sets how often an expectation that stays open is checked by GET. The default is ten seconds.
func WithRecheck(interval time.Duration) Option {
	return func(o *options) { o.recheck = interval }
}

// WithNamespaces watches for receipts in these namespaces only, for a controller that has no cluster-wide rights.
func WithNamespaces(namespaces ...string) Option {
	return func(o *options) { o.namespaces = namespaces }
}

// Tracker follows the creates and deletes of one kind of child. It is safe for concurrent use.
type Tracker[T client.Object] struct {
	options
	kind   schema.GroupVersionKind
	scheme *runtime.Scheme
	index  string
	now    func() time.Time

	cache        client.Reader
	cacheVersion func(context.Context) string
	newList      func() client.ObjectList
	live         client.Reader
	writer       client.Writer
	events       corev1client.EventsGetter

	mu sync.Mutex
	// ledgers holds only the owners that have a call under way or an entry open.
	ledgers map[types.UID]*ledger
	// controllers has an item for each source from Receipts that is running.
	controllers map[schema.GroupKind]*controller
}

// trackers makes index names unique, as a cache refuses a second index of the same name.
var trackers atomic.Int64

// New returns a tracker for children like the given one, which may be typed, or unstructured with its kind set.
// Call it before the manager starts, and hand Receipts to the controller.
func New[T client.Object](mgr cluster.Cluster, child T, opts ...Option) (*Tracker[T], error) {
	t := &Tracker[T]{
		options: options{recheck: 10 * time.Second},
		scheme:  mgr.GetScheme(), now: time.Now, index: fmt.Sprint("topology-guard.io/owner-", trackers.Add(1)),
		cache: mgr.GetCache(), live: mgr.GetAPIReader(), writer: mgr.GetClient(),
		ledgers: map[types.UID]*ledger{}, controllers: map[schema.GroupKind]*controller{},
	}
	for _, opt := range opts {
		opt(&t.options)
	}
	if t.recheck <= 0 {
		return nil, fmt.Errorf("expectations: the recheck interval must be positive, not %s", t.recheck)
	}
	if len(t.namespaces) == 0 {
		t.namespaces = []string{metav1.NamespaceAll}
	}

	var err error
	if t.kind, err = apiutil.GVKForObject(child, t.scheme); err != nil {
		return nil, fmt.Errorf("expectations: %w", err)
	}
	if t.newList, err = listMaker(child, t.kind, t.scheme); err != nil {
		return nil, fmt.Errorf("expectations: %w", err)
	}
	if t.events, err = corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient()); err != nil {
		return nil, fmt.Errorf("expectations: %w", err)
	}
	// With this index, the cost for one owner does not depend on how many others there are.
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), child, t.index, func(obj client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	}); err != nil {
		return nil, fmt.Errorf("expectations: indexing %s: %w", t.kind.Kind, err)
	}
	t.cacheVersion = func(ctx context.Context) string {
		// Only the store's version will do, as the informer's runs ahead. A multi-namespace informer has no store.
		informer, _ := mgr.GetCache().GetInformer(ctx, child, cache.BlockUntilSynced(false))
		if single, ok := informer.(interface{ GetStore() toolscache.Store }); ok {
			return single.GetStore().LastStoreSyncResourceVersion()
		}
		return ""
	}
	return t, nil
}

// open returns the owner's ledger, which stays in place until the matching close.
func (t *Tracker[T]) open(owner client.Object) (*ledger, error) {
	kind, err := apiutil.GVKForObject(owner, t.scheme)
	if err != nil {
		return nil, fmt.Errorf("expectations: %w", err)
	}
	if owner.GetUID() == "" {
		return nil, errors.New("expectations: the owner has no UID; pass one that was read from the cluster")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.controllers[kind.GroupKind()]
	if c == nil {
		return nil, fmt.Errorf("expectations: no running controller watches Receipts for %s, so nothing would wake it", kind.Kind)
	}
	l := t.ledgers[owner.GetUID()]
	if l == nil {
		l = &ledger{owner: client.ObjectKeyFromObject(owner), uid: owner.GetUID(), kind: kind, controller: c}
		t.ledgers[l.uid] = l
	}
	l.users++
	return l, nil
}

// close frees a ledger that is empty, and keeps a timer running for one that is not.
func (t *Tracker[T]) close(l *ledger) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.users--
	switch idle := len(l.entries) == 0 || l.controller.ctx.Err() != nil; {
	case !idle && l.timer == nil:
		l.timer = time.AfterFunc(t.recheck, func() { t.tick(l) })
	case idle && l.users == 0:
		if l.timer != nil {
			l.timer.Stop()
		}
		if t.ledgers[l.uid] == l {
			delete(t.ledgers, l.uid)
		}
	}
}

// locked runs f with the state of every ledger to itself. f must not wait for anything.
func (t *Tracker[T]) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

// get reads an object's metadata from the API server. It returns nil if there is none.
func (t *Tracker[T]) get(ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey) (*metav1.PartialObjectMetadata, error) {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(kind)
	if err := t.live.Get(ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}
