package graph

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
)

// Orphans returns what nothing will delete once the object is released: its machines, and what it holds for a cluster.
func (o *Object) Orphans() []string {
	if !o.Terminating() || o.Has(clusterapi.MoveAnnotation) { // What was being moved is the target's now.
		return nil
	}
	ids := slices.Clone(o.ProviderIDs)
	if o.MayBorrowID() {
		ids = ownersID(o)
	}
	if o.IsCore() { // A provider's object that is still there has the last word on its machine.
		held := sets.New[string]()
		for _, child := range o.children {
			if len(child.Finalizers()) > 0 {
				held.Insert(child.ProviderIDs...)
			}
		}
		ids = slices.DeleteFunc(ids, held.Has)
	}
	return append(ids, o.Holdings...)
}

// MayBorrowID reports whether it may do a machine's work while an owner has the ID, as a VSphereVM does.
func (o *Object) MayBorrowID() bool {
	isAccessory := strings.HasPrefix(o.Group, "ipam.") || strings.HasPrefix(o.Group, "bootstrap.") || clusterapi.IsCredential(o.Kind)
	return len(o.ProviderIDs) == 0 && strings.Contains(o.Group, ".") && !o.IsCore() && !isAccessory
}

// ownersID never takes that of a live owner, or a pool's list for one of its members: those machines are meant to stay.
func ownersID(o *Object) []string {
	for _, owner := range Ancestors(o) {
		if !owner.Terminating() || strings.HasSuffix(owner.Kind, "Pool") && !strings.HasSuffix(o.Kind, "Pool") {
			return nil
		}
		if len(owner.ProviderIDs) > 0 {
			return slices.Clone(owner.ProviderIDs)
		}
	}
	return nil
}

// AtRisk returns the objects' orphans, and the machines of all that they own.
func AtRisk(objects ...*Object) []string {
	machines := sets.New[string]()
	var holdings []string
	for _, o := range objects {
		machines.Insert(o.Orphans()...).Insert(o.ProviderIDs...).Delete(o.Holdings...)
		holdings = append(holdings, o.Holdings...)
	}
	for _, o := range Descendants(objects...) {
		machines.Insert(o.ProviderIDs...)
	}
	return append(sets.List(machines), holdings...)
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
