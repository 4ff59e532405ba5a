package backfill

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// Prometheus would rename a label called namespace, and many set-ups use cluster for the one that they monitor.
var deletionsDesc = prometheus.NewDesc("topology_guard_stuck_deletions",
	"Clusters and Machines that have been deleting for too long. A Cluster with none has no series.",
	[]string{"kind", "cluster_namespace", "cluster_name"}, nil)

// watchDeletions watches the Clusters and Machines, whatever the rules cover.
func (b *Backfill) watchDeletions() {
	for kind, resource := range map[string]schema.GroupResource{capi.ClusterKind: capi.Clusters, capi.MachineKind: capi.Machines} {
		b.deletions[kind] = b.newSource(resource, labels.Everything(), kept{labels: []string{capi.ClusterNameLabel}})
	}
}

func (b *Backfill) collectDeletions(metrics chan<- prometheus.Metric) {
	type series struct{ kind, namespace, cluster string }
	stuck := map[series]float64{}
	for kind, objects := range b.deletions {
		if !objects.current() {
			continue
		}
		objects.each(func(obj *metav1.ObjectMeta) {
			if !b.isStuck(obj) || !b.inNamespaces(obj.Namespace) {
				return
			}
			cluster := obj.Name
			if kind != capi.ClusterKind {
				cluster = obj.Labels[capi.ClusterNameLabel]
			}
			stuck[series{kind, obj.Namespace, cluster}]++
		})
	}
	for key, count := range stuck {
		metrics <- prometheus.MustNewConstMetric(deletionsDesc, prometheus.GaugeValue, count, key.kind, key.namespace, key.cluster)
	}
}

func (b *Backfill) isStuck(obj *metav1.ObjectMeta) bool {
	return obj.DeletionTimestamp != nil && time.Since(obj.DeletionTimestamp.Time) > b.Config.StuckAfter
}
