package doctor

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func (d *doctor) rules() {
	if d.stopped(checkCoverage, d.coverage.err, fixTryAgain()) {
		return
	}
	if len(d.config.Rules) == 0 {
		d.report(checkCoverage, Warning, "no rule is enabled", "")
	}
	for _, rule := range d.config.Rules {
		d.injection(rule)
		d.rule(rule, d.coverage.value[rule.Name])
	}
}

func (d *doctor) rule(rule *policy.Rule, c coverage) {
	disable := d.fixValues(shell.Setting{Key: "rules." + rule.Name + ".enabled", Scalar: "false"})
	if d.stopped(checkCoverage, c.kinds.err, "install its CRD, or correct rules."+rule.Name+". To do without the rule, "+disable) {
		return
	}
	// A failed conversion means that a provider is down, and says nothing about topology-guard.
	if err := c.census.err; err != nil && rule.Wildcard() && strings.Contains(err.Error(), "conversion webhook") {
		d.report(checkCoverage, NotChecked, "rule "+rule.Name+": "+firstLine(err), "")
		return
	}
	if d.stopped(checkCoverage, c.census.err, fixTryAgain()) {
		return
	}
	d.counts(rule, c.kinds.value, c.census.value)
	switch {
	case d.installed == nil:
	case c.strip == nil:
		d.report(checkStrip, NotChecked, "rule "+rule.Name+" has no live object to try", "")
	default:
		d.dryRunStrip(c.strip)
	}
}

func (c *census) count(rule *policy.Rule, resource capi.Resource, obj *metav1.ObjectMeta, reached bool) {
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
	stop := d.fixValues(noInjection([]*policy.Rule{rule})...)
	if errs := config.Uninjectable(rule); errs != nil {
		d.report(checkCoverage, Failed, errs.ToAggregate().Error(), stop)
	} else if warning := config.InjectsEverywhere(rule); warning != "" {
		d.report(checkCoverage, Warning, warning, "give it a selector. To stop injecting, "+stop)
	}
}

func (d *doctor) counts(rule *policy.Rule, kinds int, c census) {
	what := rule.Resource
	if what == policy.Any {
		what = fmt.Sprintf("objects of %d kinds", kinds)
	}
	detail := fmt.Sprintf("rule %s (%s) protects %d %s", rule.Name, rule.Mode, c.protected, what)
	if d.Namespace != "" {
		detail += " in namespace " + d.Namespace
	}
	if c.excluded > 0 {
		detail += fmt.Sprintf(", but not %d in namespaces that the cluster has excluded from the webhooks", c.excluded)
	}
	if d.isRetired(rule) { // The check topology-gate has said that no object should have the finalizer.
		c.missing = 0
	}
	if c.missing > 0 {
		detail += fmt.Sprintf(", and %d lack a finalizer; topology-guard scan -A lists them", c.missing)
	}
	switch {
	case d.isRetired(rule):
		d.report(checkCoverage, OK, detail+"; the installed Cluster API no longer adds its finalizer", "")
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
