package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/text"
)

// protection counts the Clusters, and has the outcome of deleting a protected one in a dry run.
type protection struct {
	clusters, protected int
	sample              string
	refusal             error
}

func (r *reader) readProtection(ctx context.Context) (p protection, err error) {
	if !r.config.HasProtection {
		return p, nil
	}
	clusters, err := r.cluster.Find(ctx, capi.Clusters)
	if errors.Is(err, kube.ErrAbsent) {
		return p, nil
	} else if err != nil {
		return p, err
	}
	guarded, err := r.guardedNamespaces(ctx)
	if err != nil {
		return p, err
	}
	var sample *metav1.ObjectMeta
	err = r.cluster.EachMetadata(ctx, kube.Query{Resource: clusters, Namespace: r.options.Namespace}, func(cluster *metav1.ObjectMeta) error {
		p.clusters++
		isLeaving := cluster.DeletionTimestamp != nil || metav1.HasAnnotation(*cluster, capi.MoveAnnotation)
		if !isLeaving && guarded.Has(cluster.Namespace) && r.config.Protection.Matches(labels.Set(cluster.Labels)) {
			p.protected++
			sample = cmp.Or(sample, cluster)
		}
		return nil
	})
	if err != nil || sample == nil || r.config.DeletionOrder.Mode != deletes.Deny {
		return p, err
	}
	p.sample = sample.Namespace + "/" + sample.Name
	dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	p.refusal = r.cluster.Metadata.Resource(clusters.GroupVersionResource).Namespace(sample.Namespace).Delete(ctx, sample.Name, dryRun)
	return p, nil
}

func (r *reader) guardedNamespaces(ctx context.Context) (sets.Set[string], error) {
	guarded := sets.New[string]()
	query := kube.Query{Resource: capi.NamespaceType.API(), Selector: r.config.Namespaces.String()}
	err := r.cluster.EachMetadata(ctx, query, func(namespace *metav1.ObjectMeta) error {
		guarded.Insert(namespace.Name)
		return nil
	})
	return guarded, err
}

func (d *doctor) protectedClusters() {
	if d.installed == nil || d.stopped(checkProtection, d.protection.err, fixTryAgain()) {
		return
	}
	p := d.protection.value
	count := fmt.Sprintf("%d of %s match %s", p.protected, text.Count(p.clusters, "Cluster"), deletes.DescribeProtection(d.config.Protection))
	switch {
	case !d.config.HasProtection:
		d.report(checkProtection, NotChecked, "no Cluster is protected, as deletionOrder is off or the chart is older than 0.4.0", "")
	case p.protected == 0:
		d.report(checkProtection, OK, count+", so any may be deleted", "")
	case d.config.DeletionOrder.Mode != deletes.Deny:
		d.report(checkProtection, Warning, count+", but in mode audit their delete only gets a warning", "")
	case p.refusal == nil:
		d.report(checkProtection, Failed, count+", but a dry-run delete of "+p.sample+" went through, so "+
			"the webhook does not match it", cmp.Or(d.fixOf(checkEntries), d.fixReapply()))
	case strings.Contains(p.refusal.Error(), entries.Closed):
		d.report(checkProtection, OK, count+"; a dry-run delete of "+p.sample+" is refused", "")
	default:
		d.report(checkProtection, NotChecked, count+"; a dry-run delete could not be tried: "+firstLine(p.refusal), "")
	}
}
