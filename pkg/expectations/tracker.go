package expectations

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Option changes a default of New.
type Option func(*options)

type options struct {
	recheck         time.Duration
	namespaces      []string
	registry        prometheus.Registerer
	withoutReceipts bool
}

// WithRecheck sets how often an expectation that stays open is checked. The default is ten seconds. While so many
// are open that it takes a list, the interval doubles, up to eight times that.
func WithRecheck(interval time.Duration) Option {
	return func(o *options) { o.recheck = interval }
}

// WithNamespaces watches for receipts, and looks for an earlier leader's children, in these namespaces only,
// for a controller that has no cluster-wide rights.
func WithNamespaces(namespaces ...string) Option {
	return func(o *options) { o.namespaces = namespaces }
}

// WithoutReceipts leaves out the watch on Events, for a cluster with no companion or a controller with no right to them. The
// timer then finds a child that was deleted unseen.
func WithoutReceipts() Option {
	return func(o *options) { o.withoutReceipts = true }
}

// WithRegistry puts the metrics in that registry, in place of controller-runtime's.
func WithRegistry(registry prometheus.Registerer) Option {
	return func(o *options) { o.registry = registry }
}

// Tracker follows the creates and deletes of one kind of child. It is safe for concurrent use.
type Tracker[T client.Object] struct {
	options
	kind          schema.GroupVersionKind
	clusterScoped bool
	scheme        *runtime.Scheme
	index         string
	now           func() time.Time
	metrics       *collector
	// forTest says that there is no manager, and so no timer, no receipt and no index.
	forTest bool

	cache, live client.Reader
	progress    func(namespace string) progress
	empty       client.Object
	newList     func() client.ObjectList
	writer      client.Client
	events      corev1client.EventsGetter

	mu sync.Mutex
	// ledgers holds only the owners that have a call under way or an entry open.
	ledgers map[types.UID]*ledger
	// controllers has an item for each source from Receipts that is running.
	controllers map[schema.GroupKind]*controller
}

// trackers makes index names unique, as a cache refuses a second index of the same name.
var trackers atomic.Int64

// New returns a tracker for children like the given one, which may be typed, or unstructured or metadata-only with its
// kind set. Call it before the manager starts, and hand Receipts to the controller.
func New[T client.Object](mgr cluster.Cluster, child T, opts ...Option) (*Tracker[T], error) {
	t, err := newTracker(mgr.GetClient(), child, append([]Option{WithRegistry(metrics.Registry)}, opts...))
	if err == nil {
		err = t.attach(mgr)
	}
	if err != nil {
		return nil, fmt.Errorf("expectations: %w", err)
	}
	return t, nil
}

// NewForTest returns a tracker that needs no manager, for a unit test with controller-runtime's fake client. Objects need
// no UID. To play a cache that lags, intercept the client's List.
func NewForTest[T client.Object](c client.Client, child T) (*Tracker[T], error) {
	t, err := newTracker(c, child, nil)
	if err != nil {
		return nil, fmt.Errorf("expectations: %w", err)
	}
	t.forTest = true
	return t, nil
}

func newTracker[T client.Object](c client.Client, child T, opts []Option) (t *Tracker[T], err error) {
	t = &Tracker[T]{
		options: options{recheck: 10 * time.Second}, scheme: c.Scheme(), now: time.Now,
		cache: c, live: c, writer: c, progress: func(string) progress { return progress{} },
		ledgers: map[types.UID]*ledger{}, controllers: map[schema.GroupKind]*controller{},
	}
	for _, opt := range opts {
		opt(&t.options)
	}
	if t.recheck <= 0 {
		return nil, fmt.Errorf("the recheck interval must be positive, not %s", t.recheck)
	}
	if len(t.namespaces) == 0 {
		t.namespaces = []string{metav1.NamespaceAll}
	}
	if t.metrics, err = metricsIn(t.registry); err != nil {
		return nil, err
	}
	if t.kind, err = apiutil.GVKForObject(child, t.scheme); err != nil {
		return nil, err
	}
	namespaced, err := c.IsObjectNamespaced(child)
	t.clusterScoped = err == nil && !namespaced // A fake client knows no scope.

	empty, list, err := emptyLike(child, t.kind, t.scheme)
	if err != nil {
		return nil, err
	}
	t.empty = empty
	t.newList = func() client.ObjectList { return list.DeepCopyObject().(client.ObjectList) }
	return t, nil
}

// emptyLike returns an object and a list in the same form as the child: typed, unstructured or metadata-only.
func emptyLike(child client.Object, kind schema.GroupVersionKind, scheme *runtime.Scheme) (client.Object, client.ObjectList, error) {
	var empty, list runtime.Object
	switch child.(type) {
	case *metav1.PartialObjectMetadata:
		empty, list = &metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadataList{}
	case runtime.Unstructured:
		empty, list = &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	default:
		var err error
		if empty, err = scheme.New(kind); err != nil {
			return nil, nil, err
		}
		if list, err = scheme.New(listKind(kind)); err != nil {
			return nil, nil, err
		}
	}
	empty.GetObjectKind().SetGroupVersionKind(kind)
	list.GetObjectKind().SetGroupVersionKind(listKind(kind))
	asList, isList := list.(client.ObjectList)
	if !isList {
		return nil, nil, fmt.Errorf("%s is not a list", listKind(kind))
	}
	return empty.(client.Object), asList, nil
}

func (t *Tracker[T]) attach(mgr cluster.Cluster) (err error) {
	t.cache, t.live, t.index = mgr.GetCache(), mgr.GetAPIReader(), fmt.Sprint("topology-guard.io/owner-", trackers.Add(1))
	if t.events, err = corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient()); err != nil {
		return err
	}
	// With this index, the cost for one owner does not depend on how many others there are.
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), t.empty, t.index, func(obj client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	}); err != nil {
		return fmt.Errorf("indexing %s: %w", t.kind.Kind, err)
	}
	informer, err := mgr.GetCache().GetInformer(context.Background(), t.empty, cache.BlockUntilSynced(false))
	if err == nil {
		t.progress, err = followProgress(informer)
	}
	return err
}

// checkScope refuses an owner that the garbage collector would never find.
func (t *Tracker[T]) checkScope(owner client.Object) error {
	if t.clusterScoped && owner.GetNamespace() != "" {
		return fmt.Errorf("expectations: %s is cluster-scoped, so it cannot have an owner in a namespace", t.kind.Kind)
	}
	return nil
}

// open returns the owner's ledger, which stays in place until the matching close.
func (t *Tracker[T]) open(owner client.Object) (*ledger, error) {
	kind, err := apiutil.GVKForObject(owner, t.scheme)
	if err != nil {
		return nil, fmt.Errorf("expectations: %w", err)
	}
	if owner.GetUID() == "" && !t.forTest {
		return nil, errors.New("expectations: the owner has no UID; pass one that was read from the cluster")
	}
	if err := t.checkScope(owner); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.controllers[kind.GroupKind()]
	if t.forTest {
		c = &controller{ctx: context.Background(), kind: kind, wake: func(client.ObjectKey) {}}
	} else if c == nil {
		return nil, fmt.Errorf("expectations: no running controller watches Receipts for %s, so nothing would wake it", kind.Kind)
	}
	l := t.ledgers[uidOf(owner)]
	if l == nil {
		l = &ledger{owner: metadataOf(kind), controller: c, since: t.now(), byName: map[client.ObjectKey][]*entry{}}
		l.owner.Namespace, l.owner.Name, l.owner.UID = owner.GetNamespace(), owner.GetName(), owner.GetUID()
		t.ledgers[uidOf(owner)] = l
		c.ledgers++
	}
	l.users++
	return l, nil
}

// close frees a ledger that is empty, and keeps a timer running for any other.
func (t *Tracker[T]) close(l *ledger) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.users--
	switch idle := len(l.byName) == 0 || l.controller.ctx.Err() != nil; {
	case !idle && l.timer == nil && !t.forTest:
		l.timer = time.AfterFunc(t.recheck<<l.lists, func() { t.tick(l) })
	case idle && l.users == 0:
		t.free(l)
	}
}

func (t *Tracker[T]) free(l *ledger) {
	if l.timer != nil {
		l.timer.Stop()
	}
	if t.ledgers[uidOf(l.owner)] != l {
		return
	}
	delete(t.ledgers, uidOf(l.owner))
	l.controller.ledgers--
	if l.controller.ledgers == 0 {
		l.controller.census.Store(nil)
	}
}

// locked runs f with the state of every ledger to itself. f must not wait for anything.
func (t *Tracker[T]) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}
