package collect

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// maxLookups bounds each round of requests for single objects.
const maxLookups = 200

// otherTypes returns the namespaced types that are neither own nor asked for. A group that does not answer is left out.
func (c *Collector) otherTypes() []snapshot.Type {
	if c.others == nil {
		lists, _ := c.cluster.Discovery.ServerPreferredNamespacedResources()
		for _, list := range lists {
			version, _ := schema.ParseGroupVersion(list.GroupVersion) // The server wrote it.
			for _, r := range list.APIResources {
				if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && r.Kind != "Event" {
					resource := discovery.Resource{GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: true}
					c.others = append(c.others, c.typeOf(resource, snapshot.Other))
				}
			}
		}
		slices.SortFunc(c.others, func(a, b snapshot.Type) int {
			return strings.Compare(a.GroupResource().String(), b.GroupResource().String())
		})
	}
	return slices.DeleteFunc(slices.Clone(c.others), func(t snapshot.Type) bool {
		_, known := c.known(t.GroupResource())
		return known
	})
}

// readOthers finds what else a deletion may wait for: children of any kind, and objects with a Cluster's label.
func (r *reading) readOthers(ctx context.Context) {
	affected := sets.New(r.scope.Namespace)
	for _, o := range r.graph.Objects {
		if o.Terminating() {
			affected.Insert(discovery.NamespaceOf(o.GroupResource(), &o.Meta))
		}
	}
	others := r.otherTypes()
	kinds := make([]snapshot.Kind, len(others))
	inParallel(others, func(i int, t snapshot.Type) {
		isCustom := r.crds[t.GroupResource()] != nil
		kinds[i] = snapshot.Kind{Type: t, Objects: snapshot.From(r.list(ctx, t, r.scope.Namespace, func(o *snapshot.Object) bool {
			isLinked := len(o.Meta.OwnerReferences) > 0 || o.ClusterName != ""
			return affected.Has(o.Meta.Namespace) && (o.Terminating() || isLinked && (isCustom || len(o.Meta.Finalizers) > 0))
		}))}
	})
	related := r.related(kinds)
	for _, kind := range kinds {
		objects := slices.DeleteFunc(kind.Objects.OrEmpty(), func(o snapshot.Object) bool { return !related.Has(o.Meta.UID) })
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
			if o.ClusterName != "" || holdsNamespace || r.scope.Also.Has(o.Meta.UID) {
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
		if kind.Type.Role == snapshot.Own || !strings.Contains(kind.Type.Group, ".") {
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
