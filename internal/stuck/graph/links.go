package graph

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
)

func (g *Graph) link() {
	for _, step := range []func(*Object){g.join, g.linkOwners, g.linkReferences, g.linkStray, g.linkMachines, g.linkUsers} {
		for _, o := range g.Objects {
			step(o)
		}
	}
	g.linkContainers(Where(g.Objects, (*Object).IsContainer))
	done := map[*Object]bool{}
	for _, o := range g.Objects {
		settle(o, done)
	}
}

func (g *Graph) join(o *Object) {
	if o.Cluster == "" {
		return
	}
	cluster := o.ClusterReference()
	g.members[cluster] = append(g.members[cluster], o)
	if o.BelongsToClusterAPI() && capi.IsMachine(o.Kind) {
		g.machines[cluster] = append(g.machines[cluster], o)
	}
}

func (o *Object) adopt(child *Object) {
	if !slices.Contains(child.owners, o) {
		o.children = append(o.children, child)
		child.owners = append(child.owners, o)
	}
}

func (g *Graph) linkOwners(o *Object) {
	for _, reference := range o.Meta.OwnerReferences {
		owner := g.byUID[reference.UID]
		switch {
		case owner == nil:
		case isHeldFor(o, owner):
			o.owners = append(o.owners, owner)
			o.awaits = append(o.awaits, owner)
		case capi.IsTemplate(o.Kind) && !slices.Contains(owner.Meta.Finalizers, metav1.FinalizerDeleteDependents):
			o.owners = append(o.owners, owner) // Nothing but the garbage collector waits for a template.
			owner.losesTemplate = owner.losesTemplate || o.Terminating()
		default:
			owner.adopt(o)
		}
	}
}

// isHeldFor reports whether it is the child that waits for its owner. An address stays taken until its machine is gone,
// and a provider keeps its credentials until it has cleaned up.
func isHeldFor(child, owner *Object) bool {
	if len(owner.Finalizers()) == 0 {
		return false
	}
	if capi.IsCredential(child.Kind) {
		return child.Terminating() && len(child.Finalizers()) > 0
	}
	if !child.IsAddress() || !owner.Terminating() {
		return false
	}
	return owner.IsAddressClaim() || child.IsHeldByMachine()
}

// linkReferences follows Cluster API's own references, which hold even when a restore has dropped the owners.
func (g *Graph) linkReferences(o *Object) {
	if !o.IsCore() {
		return
	}
	for _, reference := range o.References {
		for _, child := range g.byName[reference] {
			if !child.BelongsToClusterAPI() || capi.IsTemplate(child.Kind) {
				continue
			}
			o.adopt(child)
			if child.Cluster == "" {
				child.Cluster = o.Cluster
				g.join(child)
			}
		}
	}
}

// linkStray hangs an object that has only a Cluster's label beneath that Cluster.
func (g *Graph) linkStray(o *Object) {
	if len(o.owners) > 0 || capi.IsTemplate(o.Kind) || capi.IsCredential(o.Kind) {
		return
	}
	if cluster, _ := g.ClusterOf(o); cluster != nil && cluster != o {
		cluster.adopt(o)
	}
}

// Machines returns the machines and pools that must go before the object can. Only a Cluster, a provider's cluster and a
// control plane have any.
func (g *Graph) Machines(o *Object) []*Object {
	if o.IsCluster() || o.BelongsToClusterAPI() && (capi.IsProviderCluster(o.Kind) || capi.IsControlPlane(o.Kind)) {
		return g.machines[o.ClusterReference()]
	}
	return nil
}

func (g *Graph) linkMachines(o *Object) {
	if !o.Terminating() {
		return
	}
	for _, machine := range g.Machines(o) {
		o.awaits = append(o.awaits, machine)
		if owner := Deleter(machine); owner != nil && owner != o && !owner.IsCluster() {
			o.awaits = append(o.awaits, owner)
		}
	}
}

func (g *Graph) linkUsers(o *Object) {
	if !o.Terminating() {
		return
	}
	users, _ := g.Users(o) // The verdict on the object takes that error in.
	for _, user := range slices.Concat(users, g.Keepers(o)) {
		// What is in another namespace is no part of this deletion, and is not to be released along with it.
		if user.Meta.Namespace == o.Meta.Namespace || o.Meta.Namespace == "" {
			o.awaits = append(o.awaits, user)
		}
	}
}

// linkContainers has each namespace and CRD wait for what it holds.
func (g *Graph) linkContainers(containers []*Object) {
	if len(containers) == 0 {
		return
	}
	namespaces, crds := map[string]*Object{}, map[string]*Object{}
	for _, container := range containers {
		if container.Is(capi.NamespaceType) {
			namespaces[container.Meta.Name] = container
		} else {
			crds[container.Meta.Name] = container
		}
	}
	for _, o := range g.Objects {
		for _, container := range []*Object{namespaces[o.Meta.Namespace], crds[o.GroupResource().String()]} {
			if container != nil {
				container.awaits = append(container.awaits, o)
			}
		}
	}
}

// settle fills in next and waiting. It cuts each edge that closes a circle, so that every deletion has a blocker.
// An object is false in done while the search is beneath it.
func settle(o *Object, done map[*Object]bool) {
	if _, started := done[o]; started {
		return
	}
	done[o] = false
	o.next = nil
	for _, other := range slices.Concat(sorted(slices.Clone(o.children)), sorted(slices.Clone(o.awaits))) {
		settle(other, done)
		if !done[other] {
			o.circular = true
			continue
		}
		o.next = append(o.next, other)
		o.waiting = o.waiting || other.Terminating() || other.waiting
	}
	done[o] = true
}
