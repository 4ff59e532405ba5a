package graph

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// PathEnds is how many objects a Path keeps at either end. Whole paths would grow as the square of a deep chain.
const PathEnds = 8

// Path leads from an object down to a blocker.
type Path struct {
	Objects []*Object
	// Omitted is how many are left out after the first PathEnds.
	Omitted int
}

// Blocker is its last object.
func (p Path) Blocker() *Object { return p.Objects[len(p.Objects)-1] }

func newPath(objects []*Object) Path {
	if omitted := len(objects) - 2*PathEnds; omitted > 0 {
		return Path{slices.Concat(objects[:PathEnds], objects[PathEnds+omitted:]), omitted}
	}
	return Path{Objects: slices.Clone(objects)}
}

// Walk returns the objects at and beneath the starts, and one path to each blocker among them.
func Walk(starts ...*Object) (all []*Object, paths []Path) {
	seen := sets.New[*Object]()
	var above []*Object
	var visit func(*Object)
	visit = func(o *Object) {
		if seen.Has(o) {
			return
		}
		seen.Insert(o)
		all = append(all, o)
		above = append(above, o)
		if o.IsBlocker() {
			paths = append(paths, newPath(above))
		}
		for _, next := range o.next {
			visit(next)
		}
		above = above[:len(above)-1]
	}
	for _, start := range starts {
		visit(start)
	}
	return all, paths
}

// Tree is the part of a graph beneath its subject, which may be gone.
type Tree struct {
	*Graph
	// Root has only its names if it is Gone.
	Root *Object
	Gone bool
	// Beneath are the objects under the root, and Paths lead from it to each blocker.
	Beneath []*Object
	Paths   []Path
}

// Tree returns it. The objects in also count as beneath the root, though what tied them to it may be gone.
func (g *Graph) Tree(also sets.Set[types.UID]) *Tree {
	t := &Tree{Graph: g, Root: g.subject()}
	if t.Root == nil {
		t.Gone = true
		names := metav1.ObjectMeta{Namespace: g.Subject.Namespace, Name: g.Subject.Name}
		t.Root = NewObject(&g.Subject.Type, &capi.Record{Meta: names})
	}
	if t.Gone || !t.Root.Terminating() && t.Root.IsContainer() {
		t.Root.next = Where(g.Objects, t.hangsOnRoot)
	}
	detached := Where(g.Objects, func(o *Object) bool { return also.Has(o.Meta.UID) })
	all, paths := Walk(append([]*Object{t.Root}, detached...)...)
	t.Beneath, t.Paths = all[1:], paths
	return t
}

func (g *Graph) subject() *Object {
	if g.Subject.Type.Is(capi.NamespaceType) {
		return g.namespaces[g.Subject.Name]
	}
	for _, o := range g.Objects {
		if o.Meta.Name == g.Subject.Name && o.Meta.Namespace == g.Subject.Namespace && o.Is(g.Subject.Type) {
			return o
		}
	}
	return nil
}

// hangsOnRoot finds what a namespace or a CRD holds, and the children of an object that is gone.
func (t *Tree) hangsOnRoot(o *Object) bool {
	name := t.Root.Meta.Name
	switch {
	case t.Root.Is(capi.NamespaceType):
		return o.Meta.Namespace == name
	case t.Root.Is(capi.CRDType):
		return o.GroupResource().String() == name
	case t.Root.Namespaced && o.Meta.Namespace != t.Root.Meta.Namespace:
		return false
	case t.Root.IsCluster() && o.Cluster == name:
		return true
	}
	return slices.ContainsFunc(o.Meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
		group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
		return group == t.Root.Group && owner.Kind == t.Root.Kind && owner.Name == name
	})
}

// Blockers returns the last object of each path.
func (t *Tree) Blockers() (blockers []*Object) {
	for _, path := range t.Paths {
		blockers = append(blockers, path.Blocker())
	}
	return blockers
}
