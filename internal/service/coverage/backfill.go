// Package coverage counts what each rule covers, for the gauges. For a rule that injects, it also backfills the finalizers that
// admission never had the chance to add.
// Its patch is idempotent and holds an optimistic lock, so every replica runs it and none leads. Each takes the objects in
// an order of its own, so they share the work.
package coverage

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	// spread is the most that a repair waits, so that two replicas seldom start on one object together.
	spread         = 500 * time.Millisecond
	requestTimeout = 10 * time.Second
	fieldManager   = "topology-guard"
)

// Options are what a Backfill needs.
type Options struct {
	Config    *config.Config
	Metadata  metadata.Interface
	Discovery *clientdiscovery.DiscoveryClient
	Recorder  audit.Recorder
	Errors    *telemetry.Errors
	Log       logr.Logger
}

// Backfill watches the objects of every rule that has no wildcard. It is also a prometheus.Collector.
type Backfill struct {
	Options
	rules []*watched
	// namespaces holds the namespaces that the selector matches. It is nil when there is no selector.
	namespaces *source
	sources    []*source
	// deletions holds the sources of Clusters and Machines, by kind.
	deletions map[string]*source
	// terminating holds the providers' objects that were terminating at the last poll.
	terminating atomic.Pointer[[]capi.Object]
	queue       priorityqueue.PriorityQueue[task]
}

type watched struct {
	*policy.Rule
	objects *source
}

type task struct {
	rule *watched
	name cache.ObjectName
}

// New returns a Backfill that does nothing until Run.
func New(o Options) *Backfill {
	b := &Backfill{Options: o, deletions: map[string]*source{}, queue: priorityqueue.New("", func(o *priorityqueue.Opts[task]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[task](100*time.Millisecond, 5*time.Minute)
	})}
	for _, rule := range o.Config.Named {
		var keep kept
		if rule.Handover != nil {
			keep.annotations = []string{rule.Handover.Annotation}
		}
		w := &watched{Rule: rule, objects: b.newSource(rule.GroupResource(), rule.Scope(), keep)}
		w.objects.onChange(func(obj *metav1.ObjectMeta) { b.consider(w, obj) })
		b.rules = append(b.rules, w)
	}
	if o.Config.Deletions {
		b.watchDeletions()
	}
	if !o.Config.Namespaces.Empty() {
		b.namespaces = b.newSource(capi.Namespaces, o.Config.Namespaces, kept{})
		b.namespaces.onChange(func(namespace *metav1.ObjectMeta) {
			for _, w := range b.rules {
				w.objects.eachIn(namespace.Name, func(obj *metav1.ObjectMeta) { b.consider(w, obj) })
			}
		})
	}
	return b
}

// Run works until ctx ends.
func (b *Backfill) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	if b.namespaces != nil {
		group.Go(func() { b.namespaces.RunWithContext(ctx) })
		// Waiting spares a pass over every object for each namespace.
		cache.WaitForCacheSync(ctx.Done(), b.namespaces.HasSynced)
	}
	for _, w := range b.rules {
		group.Go(func() { w.objects.RunWithContext(ctx) })
	}
	for _, objects := range b.deletions {
		group.Go(func() { objects.RunWithContext(ctx) })
	}
	if b.Config.Deletions {
		group.Go(func() { b.pollProviders(ctx) })
	}
	context.AfterFunc(ctx, b.queue.ShutDown)

	limit := rate.NewLimiter(rate.Limit(b.Config.PatchesPerSecond), b.Config.PatchesPerSecond)
	for t, stopped := b.queue.Get(); !stopped; t, stopped = b.queue.Get() {
		if err := b.repair(ctx, t, limit); err != nil && ctx.Err() == nil {
			b.Errors.Report(telemetry.Backfill, err, "rule", t.rule.Name, "object", t.name.String())
			b.queue.AddRateLimited(t)
		} else {
			b.queue.Forget(t)
		}
		b.queue.Done(t)
	}
}

func (b *Backfill) consider(w *watched, obj *metav1.ObjectMeta) {
	if w.Mode != policy.ModeAudit && len(b.missing(w, obj)) > 0 {
		b.queue.AddWithOpts(priorityqueue.AddOpts{After: rand.N(spread), Priority: new(rand.Int())}, task{w, cache.MetaObjectToName(obj)})
	}
}

func (b *Backfill) missing(w *watched, obj *metav1.ObjectMeta) []string {
	if obj == nil || obj.DeletionTimestamp != nil || !b.inScope(w, obj) {
		return nil
	}
	return w.Missing(obj)
}

func (b *Backfill) inScope(w *watched, obj *metav1.ObjectMeta) bool {
	return b.inNamespaces(capi.NamespaceOf(w.GroupResource(), obj))
}

func (b *Backfill) inNamespaces(namespace string) bool {
	return b.namespaces == nil || namespace == "" || b.namespaces.get(cache.ObjectName{Name: namespace}) != nil
}

func (b *Backfill) repair(ctx context.Context, t task, limit *rate.Limiter) error {
	if len(b.missing(t.rule, t.rule.objects.get(t.name))) == 0 {
		return nil
	}
	if err := limit.Wait(ctx); err != nil {
		return err
	}
	if err := b.awaitInForce(ctx); err != nil {
		return err
	}
	obj := t.rule.objects.get(t.name) // It is read again, as another replica may have patched it meanwhile.
	missing := b.missing(t.rule, obj)
	if len(missing) == 0 {
		return nil
	}
	body := review.FinalizersPatch(obj, slices.Concat(obj.Finalizers, missing), "")

	// A shutdown must not cut off a patch that may be stored, or it would go unrecorded.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	resource := t.rule.objects.resource.Load()
	_, err := b.Metadata.Resource(resource.GroupVersionResource).Namespace(obj.Namespace).
		Patch(ctx, obj.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The informer will deliver the newer version.
	} else if err != nil {
		return err
	}
	b.Recorder.Record(audit.Record{
		Decision: audit.Backfilled, Reason: policy.ReasonMissing, Enforced: true, Rule: t.rule.Name, Operation: "UPDATE",
		Group: resource.Group, Version: resource.Version, Kind: resource.Kind, Resource: resource.Resource,
		Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID, Finalizers: missing, FieldManager: fieldManager,
	})
	return nil
}
