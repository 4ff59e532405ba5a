package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// census is what a rule covers.
type census struct {
	protected, missing int
	// excluded are in scope by the config, in namespaces that the cluster keeps from the entries.
	excluded int
	// sample is a live object to try a strip on.
	sample  *metav1.ObjectMeta
	sampled discovery.Resource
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
		resources, err := d.resources(ctx, rule)
		if d.stopped(checkCoverage, err, "install its CRD, or correct rules."+rule.Name+". To do without the rule, "+
			d.fixValues(shell.Setting{Key: "rules." + rule.Name + ".enabled", Scalar: "false"})) {
			continue
		}
		var c census
		for _, resource := range resources {
			bound := rule.For(resource.GroupResource())
			query := cluster.Query{Resource: resource, Namespace: d.Namespace, Selector: rule.Scope().String()}
			if err = d.EachMetadata(ctx, query, func(obj *metav1.ObjectMeta) error {
				if guarded(resource.GroupResource(), obj) {
					c.count(bound, resource, obj, reached(resource.GroupResource(), obj))
				}
				return nil
			}); err != nil {
				break
			}
		}
		switch {
		case err != nil && rule.Wildcard() && strings.Contains(err.Error(), "conversion webhook"): // A provider is down, not the guard.
			d.report(checkCoverage, NotChecked, "rule "+rule.Name+": "+firstLine(err), "")
			continue
		case d.stopped(checkCoverage, err, fixTryAgain()):
			continue
		}
		d.coverage(rule, len(resources), c)
		switch {
		case d.installed == nil:
		case c.sample == nil:
			d.report(checkStrip, NotChecked, "rule "+rule.Name+" has no live object to try", "")
		default:
			d.strip(ctx, rule.For(c.sampled.GroupResource()), c.sampled, c.sample)
		}
	}
}

// resources returns what the cluster serves of those that the rule covers. Only "*" may find none.
func (d *doctor) resources(ctx context.Context, rule *policy.Rule) (covered []discovery.Resource, err error) {
	for _, group := range rule.APIGroups() {
		served, err := discovery.Group(ctx, d.Discovery, group)
		if err != nil {
			return nil, err
		}
		covered = append(covered, slices.DeleteFunc(served, func(r discovery.Resource) bool { return rule.For(r.GroupResource()) == nil })...)
	}
	if len(covered) == 0 && rule.Resource != policy.Any {
		return nil, fmt.Errorf("%s: %w", schema.GroupResource{Group: rule.APIGroups()[0], Resource: rule.Resource}, discovery.ErrAbsent)
	}
	return covered, nil
}

func (c *census) count(rule *policy.Rule, resource discovery.Resource, obj *metav1.ObjectMeta, reached bool) {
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
			c.sample, c.sampled = obj, resource
		}
	}
}

func (d *doctor) injection(rule *policy.Rule) {
	stop := d.fixValues(shell.Setting{Key: "rules." + rule.Name + ".inject", Scalar: "false"})
	if errs := config.Uninjectable(rule); errs != nil {
		d.report(checkCoverage, Failed, errs.ToAggregate().Error(), stop)
	} else if warning := config.InjectsEverywhere(rule); warning != "" {
		d.report(checkCoverage, Warning, warning, "give it a selector. To stop injecting, "+stop)
	}
}

func (d *doctor) coverage(rule *policy.Rule, kinds int, c census) {
	what := rule.Resource
	if what == policy.Any {
		what = fmt.Sprintf("objects of %d kinds", kinds)
	}
	detail := fmt.Sprintf("rule %s (%s) protects %d %s", rule.Name, rule.Mode, c.protected, what)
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
		d.report(checkCoverage, Warning, detail, d.fixValues(shell.Setting{Key: "backfill.enabled", Scalar: "true"}))
	case c.missing > 0, c.excluded > 0:
		d.report(checkCoverage, Warning, detail, "")
	case c.protected == 0:
		d.report(checkCoverage, Warning, detail+"; if it should protect some, check its selector and finalizers", "")
	default:
		d.report(checkCoverage, OK, detail, "")
	}
}
