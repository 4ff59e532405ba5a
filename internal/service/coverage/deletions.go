package coverage

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
)

// Prometheus would rename a label called namespace, and many set-ups use cluster for the one that they monitor.
var deletionsDesc = prometheus.NewDesc("topology_guard_stuck_deletions",
	"Clusters, Machines and providers' objects that have been deleting for too long. A Cluster with none has no series.",
	[]string{"kind", "cluster_namespace", "cluster_name"}, nil)

// watchDeletions watches the Clusters and Machines, whatever the rules cover.
func (b *Backfill) watchDeletions() {
	b.deletions[capi.ClusterKind] = b.newSource(capi.Clusters, labels.Everything(), kept{reduce: b.reduceCluster})
	keep := kept{labels: []string{capi.ClusterNameLabel}, onlyTerminating: true}
	b.deletions[capi.MachineKind] = b.newSource(capi.Machines, labels.Everything(), keep)
}

// pollProviders lists the providers' objects now and then. To watch them would take memory for all, and few are ever terminating.
func (b *Backfill) pollProviders(ctx context.Context) {
	interval := min(max(b.Config.StuckAfter/6, time.Second), 5*time.Minute)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var terminating []capi.Object
		for _, group := range b.Config.DeletionOrder.Groups {
			found, err := b.terminatingIn(ctx, group)
			if err != nil && ctx.Err() == nil {
				b.Errors.Report(telemetry.Backfill, err, "group", group)
			}
			terminating = append(terminating, found...)
		}
		b.terminating.Store(&terminating)
	}, interval)
}

// terminatingIn returns the terminating objects of one API group. It skips a kind that cannot be listed.
func (b *Backfill) terminatingIn(ctx context.Context, group string) (terminating []capi.Object, failures error) {
	resources, failures := kube.Served(ctx, b.Discovery, group)
	reader := kube.Reader{Discovery: b.Discovery, PageSize: pageSize}
	for _, resource := range resources {
		t := capi.NewType(resource, capi.Own)
		if capi.IsTemplate(t.Kind) || !t.Namespaced {
			continue
		}
		records, err := reader.Records(ctx, t, kube.Query{}, (*capi.Record).Terminating)
		failures = errors.Join(failures, client.IgnoreNotFound(err))
		for i := range records {
			terminating = append(terminating, capi.NewObject(&t, &records[i]))
		}
	}
	return terminating, failures
}

type series struct{ kind, namespace, cluster string }

func (b *Backfill) collectDeletions(metrics chan<- prometheus.Metric) {
	stuck := map[series]float64{}
	for _, o := range ptr.Deref(b.terminating.Load(), nil) {
		if b.isStuck(&o.Meta) && b.inNamespaces(o.Meta.Namespace) {
			stuck[series{o.Kind, o.Meta.Namespace, o.Cluster}]++
		}
	}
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
