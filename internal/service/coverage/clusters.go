package coverage

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
)

var (
	clustersDesc = prometheus.NewDesc("topology_guard_clusters",
		"Clusters that are protected, unprotected or deleting.", []string{"state"}, nil)
	switchedOffDesc = prometheus.NewDesc("topology_guard_switched_off",
		"1 if the webhook configuration has been deleted. Absent if it could not be read.", nil, nil)
)

// protectedMark stands for the labels of each Cluster whose delete the config refuses. They share it, so that a fleet takes little memory.
var protectedMark = map[string]string{deletes.ProtectLabel: "true"}

// reduceCluster keeps what the gauges need. A Cluster with the mark of clusterctl move is taken to be paused too, as the metadata
// does not show that.
func (b *Backfill) reduceCluster(meta *metav1.ObjectMeta) {
	if meta.UID == "" { // It has been reduced before, as each of a list has.
		return
	}
	cluster := capi.NewObject(&capi.ClusterType, &capi.Record{Meta: *meta, Paused: true})
	*meta = metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion, DeletionTimestamp: meta.DeletionTimestamp,
	}
	if b.Config.StandingOf(&cluster, config.InScope) == config.Protected {
		meta.Labels = protectedMark
	}
}

func (b *Backfill) collectClusters(metrics chan<- prometheus.Metric, isOff bool) {
	clusters := b.deletions[capi.ClusterKind]
	if clusters == nil || !clusters.current() {
		return
	}
	var protected, unprotected, deleting float64
	clusters.each(func(cluster *metav1.ObjectMeta) {
		switch {
		case cluster.DeletionTimestamp != nil:
			deleting++
		case cluster.Labels != nil && b.inNamespaces(cluster.Namespace) && !isOff:
			protected++
		default:
			unprotected++
		}
	})
	metrics <- prometheus.MustNewConstMetric(clustersDesc, prometheus.GaugeValue, protected, "protected")
	metrics <- prometheus.MustNewConstMetric(clustersDesc, prometheus.GaugeValue, unprotected, "unprotected")
	metrics <- prometheus.MustNewConstMetric(clustersDesc, prometheus.GaugeValue, deleting, "deleting")
}

// scrapeTimeout is well within Prometheus' own.
const scrapeTimeout = 2 * time.Second

// collectSwitch asks at each scrape, so that a service which nobody monitors makes no requests for it.
func (b *Backfill) collectSwitch(metrics chan<- prometheus.Metric) (isOff bool) {
	if b.Config.Installation == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	_, err := b.Metadata.Resource(configurations).Get(ctx, b.Config.Installation, metav1.GetOptions{})
	isOff = apierrors.IsNotFound(err)
	if isOff {
		metrics <- prometheus.MustNewConstMetric(switchedOffDesc, prometheus.GaugeValue, 1)
	} else if err == nil {
		metrics <- prometheus.MustNewConstMetric(switchedOffDesc, prometheus.GaugeValue, 0)
	}
	return isOff
}
