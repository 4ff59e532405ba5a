package graph

import (
	"cmp"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

func controllersOf(s *snapshot.Snapshot) capi.Controllers {
	managers := slices.Clone(s.Managers.OrEmpty())
	slices.SortFunc(managers, func(a, b capi.Manager) int { return strings.Compare(a.String(), b.String()) })
	webhooks := slices.Concat(s.Mutating.OrEmpty(), s.Validating.OrEmpty())
	slices.SortFunc(webhooks, func(a, b capi.Webhook) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Configuration, b.Configuration), strings.Compare(a.Name, b.Name))
	})
	return capi.Controllers{Managers: managers, Leases: s.Leases.OrEmpty(), Webhooks: webhooks, Services: s.Services.OrEmpty()}
}

// ManagersOf returns the managers that remove a finalizer. Where each namespace has one, as on HyperShift, it is the object's own.
func (g *Graph) ManagersOf(o *Object, finalizer string) capi.Managers {
	job := capi.Job{CRD: o.CRD(), Kind: o.Kind, Finalizer: finalizer, FieldManager: o.AddedBy[finalizer]}
	if finalizer != "*" && !o.CRD().Claims(finalizer) && !slices.Contains(o.Claimed, finalizer) {
		job = capi.Job{FieldManager: job.FieldManager} // The kind says nothing about a stranger.
	}
	if hosted := g.hosted[o.Meta.Namespace]; hosted != nil && o.IsInfrastructure() && job.Kind != "" {
		return hosted
	}
	all := g.managersFor(job)
	if own := all.Where(func(m capi.Manager) bool { return m.Namespace == o.Meta.Namespace }); len(own) > 0 {
		return own
	}
	return all
}

func (g *Graph) managersFor(job capi.Job) capi.Managers {
	managers, known := g.managers[job]
	if !known {
		managers = g.Controllers.Of(job)
		g.managers[job] = managers
	}
	return managers
}

// TopologyFinalizersRetired reports whether the object's Cluster API no longer uses the topology finalizers.
func (g *Graph) TopologyFinalizersRetired(o *Object) bool {
	managers := g.ManagersOf(o, "*")
	if ready := managers.Ready(); len(ready) > 0 {
		managers = ready
	}
	return slices.ContainsFunc(managers, capi.Manager.RetiresTopologyFinalizers)
}

// Manager returns the manager that a blocker waits for. Of several, it prefers one that is ready.
func (g *Graph) Manager(o *Object) (capi.Manager, bool) {
	pending := o.Pending()
	if len(pending) == 0 {
		return capi.Manager{}, false
	}
	managers := g.ManagersOf(o, pending[0])
	if len(managers) == 0 {
		return capi.Manager{}, false
	}
	return append(managers.Ready(), managers...)[0], true
}

// HookManager returns the manager that must remove a Machine's hook: its control plane's, or the manager that the hook names.
func (g *Graph) HookManager(o *Object, hook capi.Hook) (m capi.Manager, isControlPlanes, found bool) {
	for _, plane := range Where(o.owners, func(owner *Object) bool { return capi.IsControlPlane(owner.Kind) }) {
		m, found = g.Manager(plane)
		if hook.GuardsQuorum() || found && strings.Contains(m.Name+" "+m.Provider, strings.ToLower(hook.Owner)) {
			return m, true, found
		}
	}
	if named := g.Controllers.Named(hook.Owner); named != nil {
		return named[0], false, true
	}
	return capi.Manager{}, hook.GuardsQuorum(), false
}

// Awaited is Manager, but for a Machine that waits for a hook it is whoever must remove that.
func (g *Graph) Awaited(o *Object) (capi.Manager, bool) {
	hooks := o.AwaitedHooks()
	if len(hooks) == 0 {
		return g.Manager(o)
	}
	m, _, found := g.HookManager(o, hooks[0])
	return m, found
}

// Neighbours returns the objects on which a provider may report what holds up this one.
func (g *Graph) Neighbours(o *Object) []*Object {
	if o.IsCore() || o.IsContainer() {
		return nil
	}
	near := Where(slices.Concat(Ancestors(o), g.Parts(o)), o.SharesProvider)
	near = append(near, Where(o.children, func(child *Object) bool { return !child.IsCore() })...)
	references := slices.Clone(o.References)
	for _, chain := range append(g.Chains(g.Holder(o)), g.NeedChains(o)...) {
		references = append(references, chain.Hops...)
	}
	for _, reference := range references {
		if found, _ := g.Find(reference); found != nil && !found.IsCore() {
			near = append(near, found)
		}
	}
	return slices.DeleteFunc(sorted(near), func(other *Object) bool { return other == o })
}

// Deleter returns the terminating owner that should delete a live object, or nil.
func Deleter(o *Object) *Object {
	if terminating := Where(Ancestors(o), func(owner *Object) bool { return owner.Terminating() }); len(terminating) > 0 {
		return terminating[0]
	}
	return nil
}

// Suspects returns the blockers, and for one that waits for live machines, the Cluster that should have deleted those.
func (g *Graph) Suspects(blockers []*Object) []*Object {
	suspects := slices.Clone(blockers)
	for _, o := range blockers {
		if cluster, _ := g.ClusterOf(o); cluster != nil && cluster.Terminating() && len(g.Machines(o)) > 0 {
			suspects = append(suspects, cluster)
		}
	}
	return sorted(suspects)
}
