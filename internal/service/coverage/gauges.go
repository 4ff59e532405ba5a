package coverage

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var objectsDesc = prometheus.NewDesc("topology_guard_objects",
	"Objects in a rule's scope that are protected, missing a finalizer, or stuck terminating with one.",
	[]string{"rule", "state"}, nil)

var listingDesc = prometheus.NewDesc("topology_guard_backfill_listing",
	"1 if backfill can list and watch the resource, and 0 if it cannot. One that is not installed has no series.", []string{"resource"}, nil)

// Describe implements prometheus.Collector.
func (b *Backfill) Describe(descs chan<- *prometheus.Desc) {
	descs <- objectsDesc
	descs <- deletionsDesc
	descs <- listingDesc
	descs <- clustersDesc
	descs <- switchedOffDesc
}

// Collect implements prometheus.Collector. While a rule's objects are not known, it has no series, as zeros would be untrue.
func (b *Backfill) Collect(metrics chan<- prometheus.Metric) {
	b.collectListing(metrics)
	isOff := b.collectSwitch(metrics)
	if b.namespaces != nil && !b.namespaces.current() {
		return
	}
	b.collectClusters(metrics, isOff)
	b.collectDeletions(metrics)
	counts := map[string]*census{} // A rule may have several groups.
	for _, w := range b.rules {
		if !w.objects.current() {
			continue
		}
		c := cmp.Or(counts[w.Name], &census{})
		counts[w.Name] = c
		w.objects.each(func(obj *metav1.ObjectMeta) {
			switch {
			case len(b.missing(w, obj)) > 0:
				c.missing++
			case b.inScope(w, obj) && len(w.Protected(obj)) > 0:
				c.protected++
				if b.isStuck(obj) {
					c.stuck++
				}
			}
		})
	}
	for rule, c := range counts {
		metrics <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, c.protected, rule, "protected")
		metrics <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, c.missing, rule, "missing")
		metrics <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, c.stuck, rule, "stuck")
	}
}

type census struct{ protected, missing, stuck float64 }

func (b *Backfill) collectListing(metrics chan<- prometheus.Metric) {
	listing := map[string]float64{} // Several rules may watch one resource.
	for _, s := range b.sources {
		resource := s.name.String()
		_, known := listing[resource]
		if s.failing.Load() {
			listing[resource] = 0
		} else if !known && s.HasSynced() {
			listing[resource] = 1
		}
	}
	for resource, value := range listing {
		metrics <- prometheus.MustNewConstMetric(listingDesc, prometheus.GaugeValue, value, resource)
	}
}
