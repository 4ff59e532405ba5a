package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// wholeStack is the shipped rule for every provider.
const wholeStack = "cluster-api"

// providers finds what is installed of Cluster API, and checks what the rules would do to it.
func (d *doctor) providers(ctx context.Context) {
	var err error
	if d.crds, err = d.CRDs(ctx); !d.stopped(checkMove, err, fixTryAgain()) {
		d.move()
		d.uncoveredGroups()
	}
	if d.managers, err = d.Managers(ctx); d.stopped(checkProviders, err, fixTryAgain()) {
		d.report(checkGate, NotChecked, "the managers are unknown", "")
		return
	}
	d.addUnlabelled(ctx)
	if len(d.managers) == 0 {
		d.report(checkProviders, NotChecked, "no Deployment has the label "+clusterapi.ProviderLabel, "")
	}
	for _, m := range d.managers {
		if detail := fmt.Sprintf("%s: Deployment %s runs as %s", m.Provider, m, m.User()); m.Ready {
			d.report(checkProviders, OK, detail, "")
		} else {
			d.report(checkProviders, Warning, detail+", and is not ready, so its deletions wait; "+
				d.Kubectl("describe", "deployment", m.Name, "-n", m.Namespace)+" says more", "")
		}
	}
	d.gate()
}

// addUnlabelled finds a manager by the webhooks of its kinds, as why does. What cannot be read finds none.
func (d *doctor) addUnlabelled(ctx context.Context) {
	hasManager := func(crd clusterapi.CRD) bool {
		return crd.Provider == "" || slices.ContainsFunc(d.managers, func(m clusterapi.Manager) bool { return m.Provider == crd.Provider })
	}
	unserved := slices.DeleteFunc(slices.Clone(d.crds), hasManager)
	if len(unserved) == 0 {
		return
	}
	validating, _ := d.Webhooks(ctx, clusterapi.Validating)
	mutating, _ := d.Webhooks(ctx, clusterapi.Mutating)
	var controllers clusterapi.Controllers
	controllers.Webhooks = slices.DeleteFunc(slices.Concat(validating, mutating), func(w clusterapi.Webhook) bool {
		return entries.IsOurs(w.Name) || !slices.ContainsFunc(unserved, func(crd clusterapi.CRD) bool { return w.Covers(crd.GroupResource) })
	})
	if len(controllers.Webhooks) == 0 {
		return
	}
	controllers.Services, _ = d.Services(ctx, controllers.Webhooks)
	controllers.Managers, _ = d.Deployments(ctx)
	for _, crd := range unserved {
		for _, m := range controllers.Of(clusterapi.Job{CRD: crd, Kind: strings.TrimSuffix(crd.Resource, "s"), Finalizer: policy.Any}) {
			if m.Provider = crd.Provider; !slices.ContainsFunc(d.managers, m.Is) {
				d.managers = append(d.managers, m)
			}
		}
	}
}

// covered returns the kinds of Cluster API and its providers that the rule covers.
func (d *doctor) covered(rule *policy.Rule) []clusterapi.CRD {
	return slices.DeleteFunc(slices.Clone(d.crds), func(crd clusterapi.CRD) bool { return rule.For(crd.GroupResource) == nil })
}

// severity is that of a fault which these rules would act on.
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

// move checks the handovers. clusterctl move strips every finalizer of what it takes, as the person who runs it.
func (d *doctor) move() {
	var blocking []*policy.Rule
	var settings []shell.Setting
	for _, rule := range d.config.Rules {
		if len(d.covered(rule)) == 0 || rule.Handover != nil && rule.Handover.Annotation == clusterapi.MoveAnnotation {
			continue
		}
		key := "rules." + rule.Name + ".handover."
		blocking, settings = append(blocking, rule), append(settings,
			shell.Setting{Key: key + "annotation", Scalar: clusterapi.MoveAnnotation}, shell.Setting{Key: key + "requires.verb", Scalar: "delete"},
			shell.Setting{Key: key + "requires.group", Scalar: clusterapi.Group}, shell.Setting{Key: key + "requires.resource", Scalar: "clusters"})
	}
	if blocking == nil {
		d.report(checkMove, OK, "every rule on a kind of Cluster API hands its objects over", "")
		return
	}
	d.report(checkMove, severity(blocking), "rule "+names(blocking)+" has no handover for clusterctl move, and refuses it when enforced", d.fixValues(settings...))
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

// uncoveredGroups finds providers that have an API group of their own.
func (d *doctor) uncoveredGroups() {
	if d.wholeStack() == nil {
		return
	}
	groups := sets.New[string]()
	for _, crd := range d.crds {
		if !slices.ContainsFunc(d.config.Rules, func(r *policy.Rule) bool { return r.For(crd.GroupResource) != nil }) {
			groups.Insert(crd.Group)
		}
	}
	if len(groups) > 0 {
		d.report(checkCoverage, Warning, "no rule covers the provider kinds in "+text.List(sets.List(groups), 10), d.fixGroups(groups))
	}
}

func (d *doctor) gate() {
	injecting := slices.DeleteFunc(slices.Clone(d.config.Rules), func(r *policy.Rule) bool {
		return !r.Inject || !slices.ContainsFunc(r.Finalizers, clusterapi.NeedsTopology)
	})
	core := d.managers.Of(clusterapi.CRD{Provider: clusterapi.CoreProvider}, policy.Any)
	if len(core) == 0 && len(injecting) > 0 {
		d.report(checkGate, NotChecked, "no Deployment of Cluster API's manager was found", "")
	}
	for _, m := range core {
		switch {
		case m.Topology:
			d.report(checkGate, OK, fmt.Sprintf("ClusterTopology is on in Deployment %s", m), "")
		case len(injecting) == 0:
			d.report(checkGate, OK, fmt.Sprintf("ClusterTopology is off in Deployment %s, and no rule injects its finalizers", m), "")
		default:
			d.report(checkGate, severity(injecting), fmt.Sprintf(
				"ClusterTopology is off in Deployment %s, so nothing removes the finalizers that rule %s injects", m, names(injecting)), d.fixGate(m, injecting))
		}
	}
}
