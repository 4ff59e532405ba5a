package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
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
	isGuarded, err := r.cluster.Guarded(ctx, r.config.Namespaces)
	if err != nil {
		return p, err
	}
	clusterType, query := capi.TypeOfResource(clusters), kube.Query{Namespace: r.options.Namespace, Whole: true}
	all, err := r.cluster.Records(ctx, clusterType, query, func(*capi.Record) bool { return true })
	var sample *metav1.ObjectMeta
	for _, record := range all {
		cluster, scope := capi.NewObject(&clusterType, &record), config.OutOfScope
		if isGuarded(capi.Clusters, &record.Meta) {
			scope = config.InScope
		}
		if standing := r.config.StandingOf(&cluster, scope); standing == config.Protected || standing == config.Audited {
			p.protected++
			sample = cmp.Or(sample, &record.Meta)
		}
	}
	p.clusters = len(all)
	if err != nil || sample == nil || r.config.DeletionOrder.Mode != deletes.Deny {
		return p, err
	}
	p.sample = sample.Namespace + "/" + sample.Name
	dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	p.refusal = r.cluster.Metadata.Resource(clusters.GroupVersionResource).Namespace(sample.Namespace).Delete(ctx, sample.Name, dryRun)
	return p, nil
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
	case strings.Contains(p.refusal.Error(), webhooks.Closed):
		d.report(checkProtection, OK, count+"; a dry-run delete of "+p.sample+" is refused", "")
	default:
		d.report(checkProtection, NotChecked, count+"; a dry-run delete could not be tried: "+firstLine(p.refusal), "")
	}
}
