package doctor

import (
	"fmt"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func (f *facts) coreManagers() capi.Managers {
	return f.managers.value.Of(capi.CRD{Provider: capi.CoreProvider}, policy.Any)
}

func hasTopologyFinalizer(rule *policy.Rule) bool {
	return slices.ContainsFunc(rule.Finalizers, capi.NeedsTopology)
}

// isRetired reports whether the rule is for a finalizer that the installed Cluster API no longer uses.
func (f *facts) isRetired(rule *policy.Rule) bool {
	return hasTopologyFinalizer(rule) && slices.ContainsFunc(f.coreManagers(), capi.Manager.RetiresTopologyFinalizers)
}

// gate checks that Cluster API uses the topology finalizers, if a rule injects them.
func (d *doctor) gate() {
	injecting := slices.DeleteFunc(slices.Clone(d.config.Rules), func(r *policy.Rule) bool { return !r.Inject || !hasTopologyFinalizer(r) })
	core := d.coreManagers()
	if len(core) == 0 && len(injecting) > 0 {
		d.report(checkGate, NotChecked, "no Deployment of Cluster API's manager was found", "")
	}
	for _, m := range core {
		d.gateOf(m, injecting)
	}
}

func (d *doctor) gateOf(m capi.Manager, injecting []*policy.Rule) {
	state := fmt.Sprintf("ClusterTopology is off in Deployment %s", m)
	if m.Topology {
		state = fmt.Sprintf("ClusterTopology is on in Deployment %s", m)
	}
	switch {
	case len(injecting) == 0:
		d.report(checkGate, OK, state+", and no rule injects its finalizers", "")
	case m.RetiresTopologyFinalizers():
		const detail = "Deployment %s runs Cluster API %s, which does not use the finalizers that rule %s injects. " +
			"They would hang every deletion once it stops removing them"
		d.report(checkGate, severity(injecting), fmt.Sprintf(detail, m, m.Version, names(injecting)), d.fixValues(noInjection(injecting)...))
	case !m.Topology:
		detail := fmt.Sprintf("%s, so nothing removes the finalizers that rule %s injects", state, names(injecting))
		d.report(checkGate, severity(injecting), detail, d.fixGate(m, injecting))
	case m.Version == "":
		const detail = "%s, but its image does not tell its version. From 1.15, Cluster API does not use the finalizers that rule %s injects"
		d.report(checkGate, Warning, fmt.Sprintf(detail, state, names(injecting)), d.fixValues(noInjection(injecting)...))
	default:
		d.report(checkGate, OK, state, "")
	}
}

func noInjection(rules []*policy.Rule) (settings []shell.Setting) {
	for _, rule := range rules {
		settings = append(settings, shell.Setting{Key: "rules." + rule.Name + ".inject", Scalar: "false"})
	}
	return settings
}
