package graph

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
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
	Hops []capi.Reference
	End  Presence
}

// Last is the last of its hops.
func (c Chain) Last() capi.Reference { return c.Hops[len(c.Hops)-1] }

func (c Chain) String() string {
	steps := []string{c.Holder.String()}
	for _, hop := range c.Hops {
		steps = append(steps, Describe(hop))
	}
	return strings.Join(steps, " → ")
}

// NamedIn returns the credentials in a namespace that objects outside it name.
func (g *Graph) NamedIn(namespace string) []capi.Reference {
	named := sets.New[capi.Reference]()
	for _, holder := range slices.Concat(g.Objects, g.Outside) {
		named.Insert(holder.NeedsIn(namespace)...)
	}
	return slices.SortedFunc(maps.Keys(named), capi.Reference.Compare)
}

// Holder returns the object that says which credentials a provider's object is deleted with: itself, an owner, a child,
// or its Cluster's part of the same provider. It is nil for other objects.
func (g *Graph) Holder(o *Object) *Object {
	switch {
	case capi.IsNeeded(o.Kind):
		return nil
	case len(o.Credentials) > 0:
		return o
	case !o.IsProviders():
		return nil
	}
	parts := Where(g.Parts(o), o.SharesProvider)
	for _, candidate := range slices.Concat(Ancestors(o), o.children[:min(len(o.children), MaxOwners)], parts) {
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
	infrastructure, controlPlane := cluster.Parts()
	for _, reference := range slices.Compact([]capi.Reference{infrastructure, controlPlane}) {
		if part, _ := g.Find(reference); part != nil {
			parts = append(parts, part)
		}
	}
	return parts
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
func (g *Graph) Chains(holder *Object) []Chain {
	return g.follow(holder, func(o *Object) []capi.Reference { return o.Credentials })
}

// NeedChains is Chains for all else that the deletion of an object needs. A Machine names what its provider's objects need.
func (g *Graph) NeedChains(o *Object) (chains []Chain) {
	for _, holder := range append([]*Object{o}, Ancestors(o)...) {
		chains = append(chains, g.follow(holder, func(o *Object) []capi.Reference { return o.Needs })...)
	}
	return chains
}

func (g *Graph) follow(holder *Object, named func(*Object) []capi.Reference) (chains []Chain) {
	if holder == nil {
		return nil
	}
	seen := sets.New[capi.Reference]()
	var step func(from *Object, before []capi.Reference)
	step = func(from *Object, before []capi.Reference) {
		for _, reference := range named(from) {
			reference = g.locate(from, reference)
			if seen.Has(reference) {
				continue
			}
			seen.Insert(reference)
			hops := append(slices.Clone(before), reference)
			next, presence := g.Find(reference)
			if next != nil && len(named(next)) > 0 && len(hops) < maxHops {
				step(next, hops)
			} else {
				chains = append(chains, Chain{holder, hops, presence})
			}
		}
	}
	step(holder, nil)
	return chains
}

// locate completes a reference. An identity that has no namespace keeps its Secret in that of its manager.
func (g *Graph) locate(from *Object, reference capi.Reference) capi.Reference {
	if reference.IsSecret() && reference.Namespace == "" {
		if homes, _ := (lookups{g}).Homes(from.Type); len(homes) == 1 { // With no one home, it stays unknown.
			reference.Namespace = homes[0]
		}
	}
	return g.Resolve(reference)
}
