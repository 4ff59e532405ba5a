package graph

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// Orphans returns what nothing will delete once the object is released: its machines, and then what it holds for a cluster.
// If it has no ID, that is what to look for.
func (o *Object) Orphans() []capi.Holding {
	if !o.Terminating() || o.Has(capi.MoveAnnotation) { // What was being moved is the target's now.
		return nil
	}
	orphans := o.StandsFor()
	if borrowed := ownersMachine(o); borrowed != nil { // That is the name by which Cluster API knows the same machine.
		orphans = slices.Concat(borrowed, slices.DeleteFunc(orphans, isMachine))
	}
	if len(orphans) == 0 {
		return o.Unidentified()
	}
	if !o.IsCore() {
		return orphans
	}
	held := sets.New[string]()
	for _, child := range o.children { // A provider's object that is still there will delete its machine, or list it.
		if len(child.Finalizers()) > 0 {
			held.Insert(child.ProviderIDs...)
		}
	}
	return slices.DeleteFunc(orphans, func(h capi.Holding) bool { return held.Has(h.ID) })
}

func isMachine(h capi.Holding) bool { return h.Machine }

// ownersMachine returns the machine that an owner has the ID of. It never takes a live owner's, or a pool's list for one of its
// members: those machines are meant to stay.
func ownersMachine(o *Object) []capi.Holding {
	if !o.MayBorrowID() {
		return nil
	}
	for _, owner := range Ancestors(o) {
		if !owner.Terminating() || capi.IsPool(owner.Kind) && !capi.IsPool(o.Kind) {
			return nil
		}
		if len(owner.ProviderIDs) > 0 {
			return owner.Machines()
		}
	}
	return nil
}

// AtRisk returns the objects' orphans, and the machines of all that they own. The machines come first, sorted.
func AtRisk(objects ...*Object) []capi.Holding {
	var machines, rest []capi.Holding
	for _, o := range objects {
		for _, h := range append(o.Orphans(), o.StandsFor()...) {
			if h.Machine {
				machines = append(machines, h)
			} else {
				rest = append(rest, h)
			}
		}
	}
	for _, o := range Descendants(objects...) {
		machines = append(machines, o.Machines()...)
	}
	slices.SortStableFunc(machines, func(a, b capi.Holding) int { return strings.Compare(capi.Describe(a), capi.Describe(b)) })
	return capi.Distinct(append(machines, rest...))
}

// Relatives returns the objects of the same provider that may know where the object's cluster is.
func (g *Graph) Relatives(o *Object) (relatives []*capi.Object) {
	for _, part := range Where(g.Parts(o), o.SharesProvider) {
		relatives = append(relatives, &part.Object)
	}
	return relatives
}

// Descendants returns all that the objects own, at any depth.
func Descendants(objects ...*Object) (found []*Object) {
	seen := sets.New(objects...)
	for queue := slices.Clone(objects); len(queue) > 0; queue = queue[1:] {
		for _, child := range queue[0].children {
			if !seen.Has(child) {
				seen.Insert(child)
				found = append(found, child)
				queue = append(queue, child)
			}
		}
	}
	return sorted(found)
}

// Collected returns the live objects that the garbage collector deletes once this one has gone.
func (o *Object) Collected() []*Object {
	return Where(Descendants(o), func(child *Object) bool { return !child.Terminating() && len(child.Meta.OwnerReferences) > 0 })
}

// Taken returns those of Collected that stand for something at a provider.
func (o *Object) Taken() []*Object { return Where(o.Collected(), StandsForSomething) }

// StandsForSomething reports whether deleting the object deletes something at a provider.
func StandsForSomething(o *Object) bool {
	return o.BelongsToClusterAPI() && (capi.IsMachine(o.Kind) || len(o.StandsFor()) > 0)
}

// Identified returns what the object stands for, or else what to look for.
func (o *Object) Identified() []capi.Holding {
	if all := o.StandsFor(); len(all) > 0 {
		return all
	}
	return o.Unidentified()
}

// Following returns what is likely to stick in the same way once some blockers have gone: the rest of their provider's objects
// in a Cluster that is going, all that a gone Cluster has left, and whatever those own.
func (t *Tree) Following(blockers []*Object) []*Object {
	samples := map[capi.Reference]map[string]*Object{}
	for _, o := range blockers {
		if samples[o.ClusterReference()] == nil {
			samples[o.ClusterReference()] = map[string]*Object{}
		}
		samples[o.ClusterReference()][o.Kind] = o
	}
	alike := Where(append([]*Object{t.Root}, t.Beneath...), func(o *Object) bool {
		cluster, presence := t.ClusterOf(o)
		isGoing := o.Terminating() || cluster != nil && cluster.Terminating()
		for _, sample := range samples[o.ClusterReference()] {
			if presence == Absent || isGoing && sample.SharesProvider(o) {
				return !o.IsBlocker()
			}
		}
		return false
	})
	owners := slices.Concat(blockers, Where(alike, func(o *Object) bool { return !o.IsCore() }))
	all := sets.New(slices.Concat(alike, Descendants(owners...))...).UnsortedList()
	return Where(sorted(all), func(o *Object) bool { return !o.IsBlocker() && len(o.Pending()) > 0 })
}
