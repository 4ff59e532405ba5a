package graph

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
)

const (
	// maxHops bounds a chain of identities, which may be a circle.
	maxHops = 5
	// MaxOwners is how far up an object's work is looked for. A VM is two beneath its Machine.
	MaxOwners = 4
)

// Chain leads from the object that names some credentials to their end.
type Chain struct {
	Holder *Object
	// Hops are the identities and the Secret. All but the last exist.
	Hops []clusterapi.Reference
	End  Presence
}

// Last is the last of its hops.
func (c Chain) Last() clusterapi.Reference { return c.Hops[len(c.Hops)-1] }

// Holder returns the object that says which credentials a provider's object is deleted with: itself, an owner, a child,
// or its Cluster's part of the same provider. It is nil for other objects.
func (g *Graph) Holder(o *Object) *Object {
	if !o.IsOwn() || o.IsCore() || clusterapi.IsCredential(o.Kind) {
		return nil
	}
	parts := Where(g.Parts(o), o.SharesProvider)
	for _, candidate := range slices.Concat([]*Object{o}, Ancestors(o), o.children[:min(len(o.children), MaxOwners)], parts) {
		if len(candidate.Credentials) > 0 && o.SharesProvider(candidate) {
			return candidate
		}
	}
	if len(parts) > 0 { // It names none, so they are the manager's own.
		return parts[0]
	}
	return nil
}

// Parts returns the provider's cluster and the control plane of the object's Cluster.
func (g *Graph) Parts(o *Object) (parts []*Object) {
	cluster, _ := g.ClusterOf(o)
	if cluster == nil {
		return nil
	}
	for _, reference := range cluster.References {
		if part, _ := g.Find(reference); part != nil && (clusterapi.IsProviderCluster(part.Kind) || clusterapi.IsControlPlane(part.Kind)) {
			parts = append(parts, part)
		}
	}
	return parts
}

// SharesProvider reports whether one provider has both. Without their CRDs' labels, it goes by the start of their kinds.
func (o *Object) SharesProvider(other *Object) bool {
	if o.Provider != "" && other.Provider != "" {
		return other.IsOwn() && o.Provider == other.Provider
	}
	return other.IsOwn() && !other.IsCore() && clusterapi.Stem(o.Kind) == clusterapi.Stem(other.Kind)
}

// Ancestors returns the first owner, its first owner, and so on, for a few levels.
func Ancestors(o *Object) (line []*Object) {
	for len(o.owners) > 0 && len(line) < MaxOwners {
		o = o.owners[0]
		line = append(line, o)
	}
	return line
}

// Chains follows each of a holder's references to credentials to its end.
func (g *Graph) Chains(holder *Object) (chains []Chain) {
	if holder == nil {
		return nil
	}
	seen := sets.New[clusterapi.Reference]()
	var follow func(from *Object, before []clusterapi.Reference)
	follow = func(from *Object, before []clusterapi.Reference) {
		for _, reference := range from.Credentials {
			reference = g.locate(from, reference)
			if seen.Has(reference) {
				continue
			}
			seen.Insert(reference)
			hops := append(slices.Clone(before), reference)
			next, presence := g.Find(reference)
			if next != nil && len(next.Credentials) > 0 && len(hops) < maxHops {
				follow(next, hops)
			} else {
				chains = append(chains, Chain{holder, hops, presence})
			}
		}
	}
	follow(holder, nil)
	return chains
}

// locate completes a reference. An identity that has no namespace keeps its Secret in that of its manager.
func (g *Graph) locate(from *Object, reference clusterapi.Reference) clusterapi.Reference {
	if reference.Kind == "Secret" && reference.Namespace == "" {
		if managers := g.ManagersOf(from, "*"); len(managers) == 1 {
			reference.Namespace = managers[0].Namespace
		}
	}
	return g.Resolve(reference)
}

// Users returns the objects that still need a Secret or an identity for their cleanup, directly or through an identity.
func (g *Graph) Users(credential *Object) (users []*Object) {
	if !clusterapi.IsCredential(credential.Kind) {
		return nil
	}
	seen := sets.New(credential)
	for queue := []*Object{credential}; len(queue) > 0; queue = queue[1:] {
		anywhere := clusterapi.Reference{Kind: queue[0].Kind, Name: queue[0].Meta.Name}
		for _, user := range slices.Concat(g.users[queue[0].Reference()], g.users[anywhere], queue[0].owners) {
			if seen.Has(user) {
				continue
			}
			seen.Insert(user)
			if clusterapi.IsCredential(user.Kind) {
				queue = append(queue, user)
			} else if len(user.Finalizers()) > 0 {
				users = append(users, user)
			}
		}
	}
	return sorted(users)
}
