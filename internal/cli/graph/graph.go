package graph

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
)

// Graph is one reading.
type Graph struct {
	*Reader
	Objects []*Object
	Unread  []Unread

	byUID  map[types.UID]*Object
	byName map[clusterapi.Reference][]*Object
	// members are by clusterOf.
	members map[clusterapi.Reference][]*Object
	// moving holds the Clusters of which clusterctl move has marked an object.
	moving sets.Set[clusterapi.Reference]
	// waiting holds the objects that have a terminating one beneath them.
	waiting sets.Set[*Object]
	surroundings
}

func clusterOf(o *Object) clusterapi.Reference {
	return clusterapi.Reference{Namespace: o.Meta.Namespace, Kind: "Cluster", Name: o.Cluster}
}

// cluster returns the object's Cluster, or nil.
func (g *Graph) cluster(o *Object) *Object {
	for _, found := range g.byName[clusterOf(o)] {
		if found.GroupResource() == clusterapi.Clusters {
			return found
		}
	}
	return nil
}

func (g *Graph) link() {
	g.byUID, g.byName, g.members = map[types.UID]*Object{}, map[clusterapi.Reference][]*Object{}, map[clusterapi.Reference][]*Object{}
	g.moving, g.waiting = sets.New[clusterapi.Reference](), sets.New[*Object]()
	for _, o := range g.Objects {
		for _, owner := range o.Meta.OwnerReferences { // A provider's cluster may have no label.
			if o.Cluster == "" && o.CRD != nil && owner.Kind == "Cluster" && strings.HasPrefix(owner.APIVersion, clusterapi.Group+"/") {
				o.Cluster = owner.Name
			}
		}
		g.byUID[o.Meta.UID], g.byName[o.reference()] = o, append(g.byName[o.reference()], o)
		if o.Cluster != "" {
			g.members[clusterOf(o)] = append(g.members[clusterOf(o)], o)
			if metav1.HasAnnotation(o.Meta, clusterapi.MoveAnnotation) {
				g.moving.Insert(clusterOf(o))
			}
		}
	}
	for _, o := range g.Objects {
		g.linkOwners(o)
	}
	for _, o := range g.Objects {
		g.linkReferences(o)
	}
	for _, o := range g.Objects {
		if cluster := g.cluster(o); cluster != nil && cluster != o && !o.hasOwner && o.Group == clusterapi.Group {
			cluster.adopt(o)
		}
	}
	done := map[*Object]bool{}
	for _, o := range g.Objects {
		g.settle(o, done)
	}
}

func (o *Object) adopt(child *Object) { o.children, child.hasOwner = append(o.children, child), true }

func (g *Graph) linkOwners(o *Object) {
	for _, reference := range o.Meta.OwnerReferences {
		switch owner := g.byUID[reference.UID]; {
		case owner == nil:
		case heldFor(o, owner):
			o.children, o.hasOwner = append(o.children, owner), true
		case clusterapi.IsTemplate(o.Kind) && !slices.Contains(owner.Meta.Finalizers, metav1.FinalizerDeleteDependents):
			o.hasOwner = true // Nothing but the garbage collector waits for a template.
		default:
			owner.adopt(o)
		}
	}
}

// heldFor reports whether it is the child that waits for its owner. An address stays taken until its machine is gone.
func heldFor(child, owner *Object) bool {
	if child.Group != "ipam."+clusterapi.Group || !owner.Terminating() || len(Finalizers(&owner.Meta)) == 0 {
		return false
	}
	return owner.Kind == "IPAddressClaim" || child.Kind == "IPAddressClaim" && slices.ContainsFunc(Finalizers(&child.Meta), func(f string) bool {
		return !strings.HasPrefix(f, child.Group+"/")
	})
}

// linkReferences follows Cluster API's own references, which hold even when a restore has dropped the owners.
func (g *Graph) linkReferences(o *Object) {
	if o.Group != clusterapi.Group {
		return
	}
	for _, reference := range o.references {
		for _, child := range g.byName[reference] {
			if clusterapi.IsTemplate(child.Kind) || child.CRD == nil {
				continue
			}
			if !slices.Contains(o.children, child) {
				o.adopt(child)
			}
			// Deleted along with the machines, as by helm uninstall, a network cannot go before they do.
			if o.GroupResource() == clusterapi.Clusters && strings.HasSuffix(child.Kind, "Cluster") && child.Terminating() {
				for _, member := range g.members[clusterOf(o)] {
					if member.GroupResource() == clusterapi.Machines && member.Terminating() {
						child.children = append(child.children, member)
					}
				}
			}
		}
	}
}

// settle fills in waiting. It cuts any edge that closes a cycle, so that every deletion has a blocker.
func (g *Graph) settle(o *Object, done map[*Object]bool) {
	if _, started := done[o]; started {
		return
	}
	done[o] = false
	// Cluster API's own kinds come first, which is the path that people know.
	slices.SortStableFunc(o.children, func(a, b *Object) int { return depth(a) - depth(b) })
	o.children = slices.DeleteFunc(o.children, func(child *Object) bool {
		g.settle(child, done)
		if done[child] && (child.Terminating() || g.waiting.Has(child)) {
			g.waiting.Insert(o)
		}
		child.hasOwner = child.hasOwner && done[child]
		return !done[child]
	})
	done[o] = true
}

// depth is roughly how far beneath a Cluster a kind is.
func depth(o *Object) int {
	switch i := slices.Index([]string{"Cluster", "MachineDeployment", "MachinePool", "MachineSet"}, o.Kind); {
	case i >= 0:
		return i
	case strings.HasPrefix(o.Group, "controlplane."):
		return 4
	case o.Kind == "Machine":
		return 5
	}
	return 6
}

// IsBlocker reports whether the object is terminating, and waits for no other.
func (g *Graph) IsBlocker(o *Object) bool { return o.Terminating() && !g.waiting.Has(o) }

// Path leads from an object down to a blocker.
type Path []*Object

// Blocker is its last object.
func (p Path) Blocker() *Object { return p[len(p)-1] }

// Walk returns the objects at and beneath the starts, and one path to each blocker among them.
func (g *Graph) Walk(starts ...*Object) (all []*Object, paths []Path) {
	seen := sets.New[*Object]()
	var visit func(Path)
	visit = func(path Path) {
		o := path.Blocker()
		if seen.Has(o) {
			return
		}
		seen.Insert(o)
		if all = append(all, o); g.IsBlocker(o) {
			paths = append(paths, slices.Clone(path))
		}
		for _, child := range o.children {
			visit(append(path, child))
		}
	}
	for _, start := range starts {
		visit(Path{start})
	}
	return all, paths
}

// ProviderIDs returns those of the objects and all beneath them, sorted.
func (g *Graph) ProviderIDs(objects ...*Object) []string {
	ids := sets.New[string]()
	all, _ := g.Walk(objects...)
	for _, o := range all {
		ids.Insert(o.ProviderIDs...)
	}
	return sets.List(ids)
}
