package graph

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// lookups serves the model's relations from a snapshot, as the service serves them from its watch.
type lookups struct{ *Graph }

var _ capi.Lookups = lookups{}

func notRead(what string) error { return errors.New(what + " could not be read") }

func (l lookups) Find(reference capi.Reference) (*capi.Object, error) {
	switch found, presence := l.Graph.Find(reference); presence {
	case Present:
		return &found.Object, nil
	case Absent:
		return nil, nil
	}
	return nil, notRead(Describe(reference))
}

func (l lookups) Machines(cluster capi.Reference) (machines []*capi.Object, err error) {
	if !l.wasListed(capi.Reference{Namespace: cluster.Namespace, Kind: capi.MachineKind}) {
		return nil, notRead("the Machines in namespace " + cluster.Namespace)
	}
	for _, machine := range l.machines[cluster] {
		if machine.IsCore() {
			machines = append(machines, &machine.Object)
		}
	}
	return machines, nil
}

func (l lookups) Naming(target *capi.Object) ([]*capi.Object, error) {
	naming := l.naming[capi.Reference{Kind: target.Kind, Name: target.Meta.Name}]
	if !l.Elsewhere.WasRead() {
		return naming, notRead("what may use it in other namespaces")
	}
	return naming, nil
}

func (l lookups) Homes(t *capi.Type) ([]string, error) {
	job := capi.Job{CRD: t.CRD(), Kind: t.Kind, Finalizer: "*"}
	homes := t.CRD().Homes(l.managersFor(job))
	if len(homes) == 0 && !l.Managers.WasRead() {
		return nil, notRead("where the manager of " + t.Kind + " runs")
	}
	return homes, nil
}

// usage is who uses an object, and what else might.
type usage struct {
	users  []*Object
	unread error
}

// Users returns the objects that cannot be deleted without this one. With an error, there may be more.
func (g *Graph) Users(o *Object) ([]*Object, error) {
	if !capi.IsNeeded(o.Kind) {
		return nil, nil
	}
	found, known := g.users[o]
	if !known {
		var uses []capi.Use
		uses, found.unread = capi.Uses(lookups{g}, &o.Object)
		for _, use := range uses {
			found.users = append(found.users, g.byUID[use.User().Meta.UID])
		}
		found.users = sorted(found.users)
		g.users[o] = found
	}
	return found.users, found.unread
}

// Keepers returns the objects for which a Secret or an identity is kept, whether or not anything uses them: those that name or
// own it, and have a finalizer.
func (g *Graph) Keepers(o *Object) []*Object {
	if !capi.IsCredential(o.Kind) {
		return nil
	}
	keepers := slices.Clone(o.owners)
	namers, _ := capi.Namers(lookups{g}, &o.Object) // Users returns that error too.
	for _, namer := range namers {
		if namer.Keeps(&o.Object) {
			keepers = append(keepers, g.byUID[namer.Meta.UID])
		}
	}
	return sorted(Where(keepers, func(keeper *Object) bool { return len(keeper.Finalizers()) > 0 }))
}

// OtherCluster returns a Cluster that the object or an owner names beside its own. It is empty if they all agree.
func (o *Object) OtherCluster() string {
	for _, member := range append([]*Object{o}, Ancestors(o)...) {
		for _, name := range member.NamedClusters() {
			if o.Cluster != "" && name != o.Cluster {
				return name
			}
		}
	}
	return ""
}

// GoneOwners returns the owners that are known not to exist.
func (g *Graph) GoneOwners(o *Object) (gone []capi.Reference) {
	for _, owner := range o.Meta.OwnerReferences {
		reference := capi.Reference{Namespace: o.Meta.Namespace, Kind: owner.Kind, Name: owner.Name}
		group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
		_, presence := g.Find(reference)
		isListed := func(k snapshot.Kind) bool {
			return k.Type.Group == group && k.Type.Kind == owner.Kind && k.Objects.WasRead()
		}
		areFilesWhole := g.Dump && !g.MayLackObjects()
		isMissingFromFiles := areFilesWhole && !capi.IsInDomain(group) && g.byUID[owner.UID] == nil && slices.ContainsFunc(g.Kinds, isListed)
		if presence == Absent && capi.IsInDomain(group) || isMissingFromFiles || slices.Contains(g.OwnersGone, owner.UID) {
			gone = append(gone, reference)
		}
	}
	return gone
}

// Delegates returns a live object with a finalizer for each kind of a Cluster, and for each thing that such objects need.
func (g *Graph) Delegates(cluster *Object) (delegates []*Object) {
	seen := sets.New[string]()
	for _, o := range g.Members(cluster) {
		if o.Terminating() || len(o.Claimed) == 0 {
			continue
		}
		key := fmt.Sprint(o.GroupResource(), o.Credentials)
		for _, chain := range g.NeedChains(o) {
			key += fmt.Sprint(chain.Hops)
		}
		if !seen.Has(key) {
			seen.Insert(key)
			delegates = append(delegates, o)
		}
	}
	return delegates
}

// IsLiveCluster reports whether it is a Cluster that is not being deleted.
func (o *Object) IsLiveCluster() bool { return o.IsCluster() && !o.Terminating() && o.Meta.UID != "" }
