// Package graph works out from a snapshot who waits for whom. It touches no client and no clock.
package graph

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Graph is a snapshot, linked. It remembers answers, so it is not for concurrent use.
type Graph struct {
	*snapshot.Snapshot
	// Objects holds the objects of the snapshot's kinds, and the namespaces and CRDs that are being deleted.
	Objects []*Object
	// Outside holds the objects that were looked up one by one, apart from their kinds.
	Outside     []*Object
	Controllers capi.Controllers

	byUID map[types.UID]*Object
	// byName has what a reference can mean: Secrets, and the objects of Cluster API and its providers, wherever they were read.
	byName     map[capi.Reference][]*Object
	ownKinds   map[string][]*snapshot.Kind
	absent     sets.Set[capi.Reference]
	namespaces map[string]*Object
	// ownIn and secretsIn are the namespaces that have such objects.
	ownIn, secretsIn sets.Set[string]
	// members and machines are by Cluster.
	members, machines map[capi.Reference][]*Object
	// naming has the objects that need something, by its kind and name.
	naming   map[capi.Reference][]*capi.Object
	users    map[*Object]usage
	managers map[capi.Job]capi.Managers
	// hosted has, by namespace, the provider's manager that serves that namespace alone.
	hosted map[string]capi.Managers
}

// New links a snapshot, which it does not change.
func New(s *snapshot.Snapshot) *Graph {
	g := &Graph{
		Snapshot: s, byUID: map[types.UID]*Object{}, byName: map[capi.Reference][]*Object{}, ownKinds: map[string][]*snapshot.Kind{},
		absent: sets.New[capi.Reference](), namespaces: map[string]*Object{}, ownIn: sets.New(""), secretsIn: sets.New[string](),
		members: map[capi.Reference][]*Object{}, machines: map[capi.Reference][]*Object{},
		naming: map[capi.Reference][]*capi.Object{}, users: map[*Object]usage{},
		managers: map[capi.Job]capi.Managers{},
	}
	g.Controllers = controllersOf(s)
	g.hosted = map[string]capi.Managers{}
	for _, m := range g.Controllers.Managers {
		if m.Name == capi.HostedProvider {
			g.hosted[m.Namespace] = capi.Managers{m}
		}
	}
	g.addContainers()
	g.addKinds()
	slices.SortFunc(g.Objects, compare)
	g.Outside = g.outside()
	all := slices.Concat(g.Objects, g.Outside)
	for _, o := range all {
		g.index(o)
	}
	for _, o := range all {
		for _, need := range o.Needed() {
			need.Namespace = ""
			g.naming[need] = append(g.naming[need], &o.Object)
		}
	}
	g.link()
	return g
}

func (g *Graph) addKinds() {
	containers := sets.New[types.UID]() // A rule may name their kind too.
	for _, container := range g.Objects {
		containers.Insert(container.Meta.UID)
	}
	for i := range g.Kinds {
		kind := &g.Kinds[i]
		if kind.Type.Role == capi.Own {
			g.ownKinds[kind.Type.Kind] = append(g.ownKinds[kind.Type.Kind], kind)
		}
		objects := kind.Objects.OrEmpty()
		for j := range objects {
			if !containers.Has(objects[j].Meta.UID) {
				g.Objects = append(g.Objects, NewObject(&kind.Type, &objects[j]))
			}
		}
	}
}

// NewObject returns an object that is in no graph yet.
func NewObject(t *capi.Type, stored *capi.Record) *Object {
	return &Object{Object: capi.NewObject(t, stored)}
}

func (g *Graph) addContainers() {
	for _, stored := range g.Namespaces.OrEmpty() {
		namespace := NewObject(&capi.NamespaceType, &stored)
		g.namespaces[namespace.Meta.Name] = namespace
		if namespace.Terminating() {
			g.Objects = append(g.Objects, namespace)
		}
	}
	if g.Namespace != "" { // What a CRD waits for may be in any namespace.
		return
	}
	for _, stored := range g.CRDs.OrEmpty() {
		g.Objects = append(g.Objects, NewObject(&capi.CRDType, &stored))
	}
}

// outside returns the objects that were read apart from their kinds. They can be found, but are part of no deletion.
func (g *Graph) outside() (objects []*Object) {
	for _, found := range g.Elsewhere.OrEmpty() {
		objects = append(objects, NewObject(&found.Type, &found.Object))
	}
	for _, lookup := range g.Lookups {
		if found, read := lookup.Result.Get(); read && found == nil {
			g.absent.Insert(lookup.Reference)
		} else if read {
			objects = append(objects, NewObject(&found.Type, &found.Object))
		}
	}
	slices.SortFunc(objects, compare)
	return objects
}

func (g *Graph) index(o *Object) {
	if g.byUID[o.Meta.UID] != nil {
		return
	}
	g.byUID[o.Meta.UID] = o
	switch {
	case o.BelongsToClusterAPI():
		g.ownIn.Insert(o.Meta.Namespace)
	case o.IsSecret():
		g.secretsIn.Insert(o.Meta.Namespace)
	default:
		return
	}
	g.byName[o.Reference()] = append(g.byName[o.Reference()], o)
}

// ByUID returns that object, or nil.
func (g *Graph) ByUID(uid types.UID) *Object { return g.byUID[uid] }

// Presence says whether an object exists.
type Presence int

// Only what was looked for can be Absent.
const (
	Unknown Presence = iota
	Present
	Absent
)

// Resolve drops the namespace from a reference to a kind that has none.
func (g *Graph) Resolve(reference capi.Reference) capi.Reference {
	if t, own := g.OwnType(reference.Kind); own && !t.Namespaced {
		reference.Namespace = ""
	}
	return reference
}

// OwnType returns the type of Cluster API or a provider that has that kind.
func (g *Graph) OwnType(kind string) (capi.Type, bool) {
	if kinds := g.ownKinds[kind]; len(kinds) > 0 {
		return kinds[0].Type, true
	}
	return capi.Type{}, false
}

// Find follows a reference.
func (g *Graph) Find(reference capi.Reference) (*Object, Presence) {
	reference = g.Resolve(reference)
	if found := g.byName[reference]; len(found) > 0 {
		return found[0], Present
	}
	if g.absent.Has(reference) || g.wasListed(reference) {
		return nil, Absent
	}
	return nil, Unknown
}

// wasListed reports whether the snapshot would hold the object if it existed.
func (g *Graph) wasListed(reference capi.Reference) bool {
	kinds := g.ownKinds[reference.Kind]
	switch {
	case g.MayLackObjects():
		return false
	case reference.IsSecret():
		return g.Dump && g.secretsIn.Has(reference.Namespace)
	case len(kinds) == 0, slices.ContainsFunc(kinds, func(kind *snapshot.Kind) bool { return !kind.Objects.WasRead() }):
		return false
	case kinds[0].Type.Namespaced && reference.Namespace == "":
		return false
	case g.Dump:
		return g.ownIn.Has(reference.Namespace)
	}
	return g.Namespace == "" || g.Namespace == reference.Namespace
}

// ClusterOf returns the object's Cluster. It is Unknown for an object that names none.
func (g *Graph) ClusterOf(o *Object) (*Object, Presence) {
	if o.Cluster == "" {
		return nil, Unknown
	}
	return g.Find(o.ClusterReference())
}

// Members returns all that belongs to the object's Cluster, and that Cluster.
func (g *Graph) Members(o *Object) []*Object { return g.members[o.ClusterReference()] }

// NamespaceNamed returns a namespace. Files need not have every one, so there it is never Absent.
func (g *Graph) NamespaceNamed(name string) (*Object, Presence) {
	if namespace := g.namespaces[name]; namespace != nil {
		return namespace, Present
	}
	if name != "" && !g.Dump && g.Namespaces.WasRead() && (g.Namespace == "" || g.Namespace == name) {
		return nil, Absent
	}
	return nil, Unknown
}
