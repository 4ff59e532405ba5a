// Package companion turns delete admissions into receipts, which tell a controller to stop waiting for a child.
package companion

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/audit"
)

const (
	// capacity is how many deletions may be queued. They take a few MiB.
	capacity = 10_000
	workers  = 16
	// Admission comes before the commit, so the first look waits a little. Each later one waits twice as long.
	firstDelay, maxDelay = 10 * time.Millisecond, 5 * time.Second
	// patience outlasts the API server's own request timeout of 60 s.
	patience = 65 * time.Second
	// flushTimeout is how long a shutdown waits for the queue.
	flushTimeout = 2 * time.Second
)

// result is how a queued deletion ended.
type result string

const (
	written     result = "written"
	duplicate   result = "duplicate"   // another replica, or an earlier delete, wrote the receipt
	unconfirmed result = "unconfirmed" // the child outlived our patience
	unwanted    result = "unwanted"    // the namespace is going too
	failed      result = "failed"
	dropped     result = "dropped" // the queue was full, or the service stopped
)

// Options are what a Companion needs.
type Options struct {
	Children []schema.GroupResource
	Window   time.Duration
	Metadata metadata.Interface
	Events   corev1client.EventsGetter
	Recorder audit.Recorder
	Errors   *telemetry.Errors
	Registry prometheus.Registerer
	Log      logr.Logger
}

// Companion is the delete observer and the reconciler behind it.
type Companion struct {
	Options
	queue        priorityqueue.PriorityQueue[types.UID]
	results      *prometheus.CounterVec
	sayForbidden rate.Sometimes

	mu      sync.Mutex
	waiting map[types.UID]deletion
}

// deletion is an admitted delete that has yet to be confirmed.
type deletion struct {
	child    audit.Record
	owner    metav1.OwnerReference
	admitted time.Time
	attempts int
	unsure   bool // A write failed but may have been stored, so a receipt that exists may be ours to record.
}

// New returns a Companion that queues deletions. Run works through them.
func New(o Options) *Companion {
	c := &Companion{Options: o, queue: priorityqueue.New[types.UID](""), waiting: map[types.UID]deletion{}}
	c.sayForbidden.Interval = 10 * time.Minute
	c.results = promauto.With(o.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "topology_guard_receipts_total", Help: "Observed deletes of expected children, by how they ended.",
	}, []string{"result"})
	for _, r := range []result{written, duplicate, unconfirmed, unwanted, failed, dropped} {
		c.results.WithLabelValues(string(r))
	}
	promauto.With(o.Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "topology_guard_receipts_queued", Help: "Observed deletes that have yet to be confirmed.",
	}, func() float64 { return float64(c.queued()) })
	return c
}

// Run works until ctx ends.
func (c *Companion) Run(ctx context.Context) {
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for uid, stopped := c.queue.Get(); !stopped; uid, stopped = c.queue.Get() {
				c.process(ctx, uid)
				c.queue.Done(uid)
			}
		})
	}
	<-ctx.Done()
	c.queue.ShutDown()
	group.Wait()
	if left := c.queued(); left > 0 {
		c.results.WithLabelValues(string(dropped)).Add(float64(left))
		c.Log.Error(nil, "Stopped with deletes unconfirmed; their controllers will recheck by timer", "count", left)
	}
}

// Flush gives the queue a moment to empty before a shutdown.
func (c *Companion) Flush(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, firstDelay, flushTimeout, true, func(context.Context) (bool, error) {
		return c.queued() == 0, nil
	})
}

func (c *Companion) queued() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiting)
}

// enqueue queues a deletion. It starts over if the child is already queued, as this delete may succeed where the last was refused.
func (c *Companion) enqueue(d deletion) {
	c.mu.Lock()
	earlier, known := c.waiting[d.child.UID]
	d.unsure = earlier.unsure
	room := known || len(c.waiting) < capacity
	if room {
		c.waiting[d.child.UID] = d
	}
	c.mu.Unlock()
	if !room {
		c.results.WithLabelValues(string(dropped)).Inc()
		c.Log.Error(nil, "Queue is full; the child's controller will recheck by timer", "namespace", d.child.Namespace, "name", d.child.Name)
		return
	}
	c.queue.AddWithOpts(priorityqueue.AddOpts{After: firstDelay}, d.child.UID)
}

func (c *Companion) process(ctx context.Context, uid types.UID) {
	c.mu.Lock()
	d, ok := c.waiting[uid]
	c.mu.Unlock()
	if !ok {
		return
	}
	outcome, err := c.settle(ctx, &d)
	forbidden := apierrors.IsForbidden(err) // No retry mends that.
	mayPass := outcome == unconfirmed || outcome == failed && !forbidden

	c.mu.Lock()
	latest := c.waiting[uid] // The delete may have been admitted again meanwhile.
	latest.attempts++
	latest.unsure = d.unsure
	again := mayPass && time.Since(latest.admitted) < patience
	if again {
		c.waiting[uid] = latest
	} else {
		delete(c.waiting, uid)
		c.results.WithLabelValues(string(outcome)).Inc()
	}
	c.mu.Unlock()

	switch {
	case again:
		// The more often a delete has been looked at, the later it is served, so that fresh ones go first.
		c.queue.AddWithOpts(priorityqueue.AddOpts{
			After: min(firstDelay<<min(latest.attempts, 16), maxDelay), Priority: new(-latest.attempts),
		}, uid)
	case forbidden:
		c.sayForbidden.Do(func() {
			c.Errors.Report(telemetry.Companion, fmt.Errorf("no receipts are written until helm upgrade puts the RBAC back: %w", err))
		})
	case err != nil:
		c.Errors.Report(telemetry.Companion, err, "namespace", d.child.Namespace, "name", d.child.Name)
	}
}
