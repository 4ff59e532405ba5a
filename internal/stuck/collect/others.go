package collect

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// maxLookups bounds each round of requests for single objects.
const maxLookups = 200

// otherKinds returns the namespaced kinds that are neither own nor asked for, with no objects yet. An API group that does not
// answer is among them, as a kind that was not read.
func (c *Collector) otherKinds() (kinds []snapshot.Kind) {
	resources, failed, err := c.others, map[string]error(nil), error(nil)
	if resources == nil {
		resources, failed, err = c.cluster.Deletable()
	}
	if err != nil {
		failed = map[string]error{snapshot.Every: err}
	}
	if len(failed) == 0 {
		c.others = resources
	}
	for _, resource := range resources {
		if _, known := c.known(resource.GroupResource()); !known {
			kinds = append(kinds, snapshot.Kind{Type: c.typeOf(resource, capi.Other)})
		}
	}
	for group, err := range failed {
		unread := capi.Type{Group: group, Resource: snapshot.Every, Role: capi.Other}
		kinds = append(kinds, snapshot.Kind{Type: unread, Objects: snapshot.Failed[[]capi.Record](err)})
	}
	slices.SortFunc(kinds, snapshot.CompareKinds)
	return kinds
}

// readOthers finds what else a deletion may wait for: children of any kind, and objects with a Cluster's label.
func (r *reading) readOthers(ctx context.Context) {
	if !r.mayBeStuck() {
		return
	}
	affected := sets.New(r.scope.Namespace)
	for _, o := range r.graph.Objects {
		if o.Terminating() {
			affected.Insert(capi.NamespaceOf(o.GroupResource(), &o.Meta))
		}
	}
	kinds := r.otherKinds()
	inPhases(kinds, func(i int, t capi.Type) {
		isCustom := r.crds[t.GroupResource()] != nil
		kinds[i] = snapshot.Kind{Type: t, Objects: snapshot.From(r.list(ctx, t, r.scope.Namespace, func(o *capi.Record) bool {
			isLinked := len(o.Meta.OwnerReferences) > 0 || o.ClusterName != ""
			mayBeAwaited := isLinked && (isCustom || len(o.Meta.Finalizers) > 0)
			return affected.Has(o.Meta.Namespace) && (o.Terminating() || mayBeAwaited || len(o.Needed()) > 0)
		}))}
	})
	related := r.related(kinds)
	for _, kind := range kinds {
		objects := slices.DeleteFunc(kind.Objects.OrEmpty(), func(o capi.Record) bool { return !related.Has(o.Meta.UID) })
		if len(objects) > 0 {
			kind.Objects = snapshot.Read(objects)
		}
		if len(objects) > 0 || kind.Objects.Failure() != nil {
			r.s.Kinds = append(r.s.Kinds, kind)
		}
	}
	r.relink()
	r.readStatuses(ctx)
}

// related returns the objects that descend from what was read before, or that have a part of their own in a deletion.
func (r *reading) related(kinds []snapshot.Kind) sets.Set[types.UID] {
	var queue []types.UID
	children := map[types.UID][]types.UID{}
	for _, kind := range kinds {
		for _, o := range kind.Objects.OrEmpty() {
			namespace, _ := r.graph.NamespaceNamed(o.Meta.Namespace)
			holdsNamespace := o.Terminating() && namespace != nil && namespace.Terminating()
			if o.ClusterName != "" || holdsNamespace || len(o.Needed()) > 0 || r.scope.Also.Has(o.Meta.UID) {
				queue = append(queue, o.Meta.UID)
			}
			for _, owner := range o.Meta.OwnerReferences {
				children[owner.UID] = append(children[owner.UID], o.Meta.UID)
				isSubject := owner.Kind == r.scope.Subject.Type.Kind && owner.Name == r.scope.Subject.Name
				if isSubject || r.graph.ByUID(owner.UID) != nil {
					queue = append(queue, o.Meta.UID)
				}
			}
		}
	}
	found := sets.New[types.UID]()
	for ; len(queue) > 0; queue = queue[1:] {
		if !found.Has(queue[0]) {
			found.Insert(queue[0])
			queue = append(queue, children[queue[0]]...)
		}
	}
	return found
}

// readStatuses reads again, whole, the objects of other operators that are blockers or their children.
func (r *reading) readStatuses(ctx context.Context) {
	wanted := sets.New[types.UID]()
	for _, blocker := range r.blockers {
		wanted.Insert(blocker.Meta.UID)
		for _, child := range blocker.Children() {
			wanted.Insert(child.Meta.UID)
		}
	}
	left := maxLookups
	for _, kind := range r.s.Kinds {
		if kind.Type.Role == capi.Own || !kind.Type.MayBeCustom() {
			continue
		}
		objects := kind.Objects.OrEmpty()
		for i, o := range objects {
			if left == 0 || !wanted.Has(o.Meta.UID) {
				continue
			}
			left--
			if found, err := Get(ctx, r.cluster, kind.Type, o.Meta.Namespace, o.Meta.Name); err == nil && found != nil {
				objects[i] = found.Object
			}
		}
	}
}
