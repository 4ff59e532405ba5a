package expectations

import (
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	pendingDesc = prometheus.NewDesc("topology_guard_expectations_pending",
		"Creates that the cache does not show yet.", []string{"kind"}, nil)
	oldestDesc = prometheus.NewDesc("topology_guard_expectations_oldest_pending_seconds",
		"Age of the oldest such create.", []string{"kind"}, nil)
	ownersDesc = prometheus.NewDesc("topology_guard_expectations_owners",
		"Owners for which state is held.", []string{"kind"}, nil)
)

// metricsIn returns the registry's collector, which its trackers share. With no registry, it returns a collector that nobody reads.
func metricsIn(registry prometheus.Registerer) (*collector, error) {
	c := &collector{running: map[*controller]func() usage{}, cleared: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "topology_guard_expectations_cleared_total",
		Help: "Creates that a read proved gone before the cache showed them, by the cue that led to it.",
	}, []string{"kind", "cue"})}
	if registry == nil {
		return c, nil
	}
	err := registry.Register(c)
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := taken.ExistingCollector.(*collector); ok {
			return existing, nil
		}
	}
	return c, err
}

// usage is what a tracker holds for one controller.
type usage struct {
	kind            string
	pending, owners int
	oldest          time.Duration
}

func (t *Tracker[T]) usage(c *controller) usage {
	u := usage{kind: t.kind.GroupKind().String()}
	t.locked(func() {
		for _, l := range t.ledgers {
			if l.controller != c {
				continue
			}
			u.owners++
			for _, e := range l.open() {
				if e.state.expected() {
					u.pending++
					u.oldest = max(u.oldest, t.now().Sub(e.since))
				}
			}
		}
	})
	return u
}

// collector adds up the running controllers by kind of child, as two may track the same kind.
type collector struct {
	cleared *prometheus.CounterVec
	mu      sync.Mutex
	running map[*controller]func() usage
}

func (c *collector) add(key *controller, read func() usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[key] = read
}

func (c *collector) remove(key *controller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, key)
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	c.cleared.Describe(descs)
	descs <- pendingDesc
	descs <- oldestDesc
	descs <- ownersDesc
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.cleared.Collect(out)
	c.mu.Lock()
	defer c.mu.Unlock()
	totals := map[string]usage{}
	for _, read := range c.running {
		u := read()
		sum := totals[u.kind]
		totals[u.kind] = usage{pending: sum.pending + u.pending, owners: sum.owners + u.owners, oldest: max(sum.oldest, u.oldest)}
	}
	for kind, u := range totals {
		out <- prometheus.MustNewConstMetric(pendingDesc, prometheus.GaugeValue, float64(u.pending), kind)
		out <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, u.oldest.Seconds(), kind)
		out <- prometheus.MustNewConstMetric(ownersDesc, prometheus.GaugeValue, float64(u.owners), kind)
	}
}
