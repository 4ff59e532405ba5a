package doctor

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// census is what a rule covers.
type census struct {
	protected, missing int
	// excluded are in scope by the config, in namespaces that the cluster keeps from the entries.
	excluded int
	// sample is a live object to try a strip on.
	sample *metav1.ObjectMeta
}

func (d *doctor) rules(ctx context.Context) {
	guarded, err := d.Guarded(ctx, d.config.Namespaces)
	reached := guarded
	if err == nil && d.excluded != nil {
		reached, err = d.Guarded(ctx, labels.NewSelector().Add(d.excluded...))
	}
	if d.stopped(checkCoverage, err, fixTryAgain()) {
		return
	}
	if len(d.config.Rules) == 0 {
		d.report(checkCoverage, Warning, "no rule is enabled", "")
	}
	for _, rule := range d.config.Rules {
		d.injection(rule)
		resource, err := d.Find(ctx, rule.GroupResource())
		if d.stopped(checkCoverage, err, "install its CRD, or correct rules."+rule.Name+". To do without the rule, "+
			d.fixValues(setting{key: "rules." + rule.Name + ".enabled", scalar: "false"})) {
			continue
		}
		var c census
		query := cluster.Query{Resource: resource, Namespace: d.Namespace, Selector: rule.Scope().String()}
		if d.stopped(checkCoverage, d.EachMetadata(ctx, query, func(obj *metav1.ObjectMeta) error {
			if guarded(rule.GroupResource(), obj) {
				c.count(rule, obj, reached(rule.GroupResource(), obj))
			}
			return nil
		}), fixTryAgain()) {
			continue
		}
		d.coverage(rule, c)
		switch {
		case d.installed == nil:
		case c.sample == nil:
			d.report(checkStrip, NotChecked, "rule "+rule.Name+" has no live object to try", "")
		default:
			d.strip(ctx, rule, resource, c.sample)
		}
	}
}

func (c *census) count(rule *policy.Rule, obj *metav1.ObjectMeta, reached bool) {
	missing := obj.DeletionTimestamp == nil && len(rule.Missing(obj)) > 0
	switch {
	case !missing && len(rule.Protected(obj)) == 0:
	case !reached:
		c.excluded++
	case missing:
		c.missing++
	default:
		c.protected++
		if c.sample == nil && rule.Decide(stripOf(rule, obj, "")).Reason == policy.ReasonDrop {
			c.sample = obj
		}
	}
}

func (d *doctor) injection(rule *policy.Rule) {
	stop := d.fixValues(setting{key: "rules." + rule.Name + ".inject", scalar: "false"})
	if errs := config.Uninjectable(rule); errs != nil {
		d.report(checkCoverage, Failed, errs.ToAggregate().Error(), stop)
	} else if warning := config.InjectsEverywhere(rule); warning != "" {
		d.report(checkCoverage, Warning, warning, "give it a selector. To stop injecting, "+stop)
	}
}

func (d *doctor) coverage(rule *policy.Rule, c census) {
	detail := fmt.Sprintf("rule %s (%s) protects %d %s", rule.Name, rule.Mode, c.protected, rule.Resource)
	if d.Namespace != "" {
		detail += " in namespace " + d.Namespace
	}
	if c.excluded > 0 {
		detail += fmt.Sprintf(", but not %d in namespaces that the cluster has excluded from the entries", c.excluded)
	}
	if c.missing > 0 {
		detail += fmt.Sprintf(", and %d lack a finalizer; topology-guard scan -A lists them", c.missing)
	}
	switch {
	case c.missing > 0 && rule.Mode != policy.ModeAudit && !d.config.Backfill:
		d.report(checkCoverage, Warning, detail, d.fixValues(setting{key: "backfill.enabled", scalar: "true"}))
	case c.missing > 0, c.excluded > 0:
		d.report(checkCoverage, Warning, detail, "")
	case c.protected == 0:
		d.report(checkCoverage, Warning, detail+"; if it should protect some, check its selector and finalizers", "")
	default:
		d.report(checkCoverage, OK, detail, "")
	}
}
