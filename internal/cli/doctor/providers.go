package doctor

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// wholeStack is the shipped rule for every provider.
const wholeStack = "cluster-api"

// providers lists what is installed of Cluster API, and checks what the rules would do to it.
func (d *doctor) providers() {
	if !d.stopped(checkMove, d.crds.err, fixTryAgain()) {
		d.move()
		d.uncoveredKinds()
	}
	if d.stopped(checkProviders, d.managers.err, fixTryAgain()) {
		d.report(checkGate, NotChecked, "the managers are unknown", "")
		return
	}
	if len(d.managers.value) == 0 {
		d.report(checkProviders, NotChecked, "no Deployment has the label "+capi.ProviderLabel, "")
	}
	for _, m := range d.managers.value {
		detail := fmt.Sprintf("%s: Deployment %s runs as %s", m.Provider, m, m.User())
		if m.Ready {
			d.report(checkProviders, OK, detail, "")
			continue
		}
		describe := d.Kubectl("describe", "deployment", m.Name, "-n", m.Namespace)
		d.report(checkProviders, Warning, detail+", and is not ready, so its deletions wait; "+describe+" says more", "")
	}
	d.gate()
}

// covered returns the kinds of Cluster API and its providers that the rule covers.
func (f *facts) covered(rule *policy.Rule) []capi.CRD {
	return slices.DeleteFunc(slices.Clone(f.crds.value), func(crd capi.CRD) bool { return rule.For(crd.GroupResource) == nil })
}

// severity returns the status of a fault under these rules: a failure if one of them enforces, and otherwise a warning.
func severity(rules []*policy.Rule) Status {
	if slices.ContainsFunc(rules, func(r *policy.Rule) bool { return r.Mode != policy.ModeAudit }) {
		return Failed
	}
	return Warning
}

func names(rules []*policy.Rule) string {
	var names []string
	for _, rule := range rules {
		names = append(names, rule.Name)
	}
	return strings.Join(names, ", ")
}

// move checks that each rule lets clusterctl move through. It strips every finalizer of what it takes, as the person who runs it.
func (d *doctor) move() {
	var blocking []*policy.Rule
	var settings []shell.Setting
	for _, rule := range d.config.Rules {
		handsOver := rule.Handover != nil && rule.Handover.Annotation == capi.MoveAnnotation
		if handsOver || len(d.covered(rule)) == 0 {
			continue
		}
		blocking = append(blocking, rule)
		key := "rules." + rule.Name + ".handover."
		settings = append(settings,
			shell.Setting{Key: key + "annotation", Scalar: capi.MoveAnnotation},
			shell.Setting{Key: key + "requires.verb", Scalar: "delete"},
			shell.Setting{Key: key + "requires.group", Scalar: capi.Group},
			shell.Setting{Key: key + "requires.resource", Scalar: "clusters"})
	}
	if blocking == nil {
		d.report(checkMove, OK, "every rule on a kind of Cluster API hands its objects over", "")
		return
	}
	detail := "rule " + names(blocking) + " has no handover for clusterctl move, and refuses it when enforced"
	d.report(checkMove, severity(blocking), detail, d.fixValues(settings...))
}

// wholeStack returns the shipped rule for every provider, or nil if it is off.
func (d *doctor) wholeStack() *policy.Rule {
	for _, rule := range d.config.Rules {
		if rule.Name == wholeStack && rule.Resource == policy.Any {
			return rule
		}
	}
	return nil
}

// uncoveredKinds finds the CRDs of Cluster API and its providers that no rule covers, as when one has an API group of its own.
func (d *doctor) uncoveredKinds() {
	groups := sets.New[string]()
	var kinds []string
	for _, crd := range d.crds.value {
		if !slices.ContainsFunc(d.config.Rules, func(r *policy.Rule) bool { return r.For(crd.GroupResource) != nil }) {
			groups.Insert(crd.Group)
			kinds = append(kinds, crd.String())
		}
	}
	if len(kinds) == 0 {
		return
	}
	slices.Sort(kinds)
	detail := "no rule covers the provider kinds in " + text.List(sets.List(groups), 10) + ": " + text.List(kinds, 10)
	d.report(checkCoverage, Warning, detail, d.coverFix(groups))
}

// coverFix says how to cover more API groups. It is empty where a rule of the user's own has the shipped rule's name.
func (d *doctor) coverFix(groups sets.Set[string]) string {
	isNamesake := func(r *policy.Rule) bool { return r.Name == wholeStack }
	switch {
	case d.wholeStack() != nil:
		return d.groupsFix(groups)
	case d.installed == nil, slices.ContainsFunc(d.config.Rules, isNamesake):
		return ""
	}
	return d.fixValues(shell.Setting{Key: "rules." + wholeStack + ".enabled", Scalar: "true"})
}

// groupsFix adds API groups to the shipped rule. Deletes are checked in the same groups.
func (d *doctor) groupsFix(more sets.Set[string]) string {
	groups := d.config.DeletionOrder.Groups
	if rule := d.wholeStack(); rule != nil {
		groups = rule.APIGroups()
	}
	more = more.Clone().Delete(groups...)
	return d.fixValues(shell.Setting{Key: "rules." + wholeStack + ".groups", List: slices.Concat(groups, sets.List(more))})
}
