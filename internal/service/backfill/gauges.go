package backfill

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var objectsDesc = prometheus.NewDesc("topology_guard_objects",
	"Objects in a rule's scope that are protected, missing a finalizer, or stuck terminating with one.",
	[]string{"rule", "state"}, nil)

// Describe implements prometheus.Collector.
func (b *Backfill) Describe(descs chan<- *prometheus.Desc) { descs <- objectsDesc }

// Collect implements prometheus.Collector. A rule whose objects are not known yet has no series, rather than zeros.
func (b *Backfill) Collect(metrics chan<- prometheus.Metric) {
	for _, w := range b.rules {
		if !w.objects.HasSynced() {
			continue
		}
		var protected, missing, stuck float64
		w.objects.each(func(obj *metav1.ObjectMeta) {
			switch {
			case len(b.missing(w, obj)) > 0:
				missing++
			case b.inScope(w, obj) && len(w.Protected(obj)) > 0:
				protected++
				if obj.DeletionTimestamp != nil && time.Since(obj.DeletionTimestamp.Time) > b.Config.StuckAfter {
					stuck++
				}
			}
		})
		metrics <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, protected, w.Name, "protected")
		metrics <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, missing, w.Name, "missing")
		metrics <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, stuck, w.Name, "stuck")
	}
}
