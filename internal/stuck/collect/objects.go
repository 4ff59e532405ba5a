package collect

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

const phases = 3

// phaseOf orders the reads so that no reference to a template is missed. What is created meanwhile can only add
// references, and one passes from a MachineDeployment to its MachineSet.
func phaseOf(t snapshot.Type) int {
	switch {
	case clusterapi.IsTemplate(t.Kind):
		return 0
	case t.GroupResource() == clusterapi.MachineSets:
		return 2
	}
	return 1
}

// inPhases visits the kinds that can be listed.
func inPhases(kinds []snapshot.Kind, visit func(i int, t snapshot.Type)) {
	for phase := range phases {
		inParallel(kinds, func(i int, kind snapshot.Kind) {
			if kind.Objects.Failure() == nil && phaseOf(kind.Type) == phase {
				visit(i, kind.Type)
			}
		})
	}
}

func (c *Collector) listKinds(ctx context.Context, namespace string) []snapshot.Kind {
	kinds := slices.Clone(c.kinds)
	inPhases(kinds, func(i int, t snapshot.Type) {
		if t.Role == snapshot.Own && !t.Namespaced && namespace != "" { // Those that matter are looked up by name.
			return
		}
		kinds[i].Objects = snapshot.From(c.list(ctx, t, namespace, func(o *snapshot.Object) bool {
			return t.Role == snapshot.Own || o.Terminating() || c.Keep == nil || c.Keep(t, o)
		}))
	})
	return kinds
}

// list reads whole objects of Cluster API and its providers, and of other kinds the metadata.
func (c *Collector) list(
	ctx context.Context, t snapshot.Type, namespace string, keep func(*snapshot.Object) bool,
) ([]snapshot.Object, error) {
	return c.decodeAll(ctx, t, cluster.Query{Resource: t.API(), Namespace: namespace, Whole: t.Role == snapshot.Own}, keep)
}

func (c *Collector) decodeAll(
	ctx context.Context, t snapshot.Type, query cluster.Query, keep func(*snapshot.Object) bool,
) (objects []snapshot.Object, err error) {
	err = c.cluster.Each(ctx, query, func(raw []byte) error {
		o, err := snapshot.Decode(t, raw)
		if err == nil && keep(&o) {
			objects = append(objects, o)
		}
		return err
	})
	return objects, err
}

// Get reads one object, and returns nil if there is none. Of a Secret it asks for the metadata alone.
func Get(ctx context.Context, c *cluster.Cluster, t snapshot.Type, namespace, name string) (*snapshot.Found, error) {
	raw, err := c.One(ctx, cluster.Query{Resource: t.API(), Namespace: namespace, Whole: !t.Is(snapshot.SecretType)}, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	o, err := snapshot.Decode(t, raw)
	return &snapshot.Found{Type: t, Object: o}, err
}

func (c *Collector) namespaces(ctx context.Context, only string) ([]snapshot.Object, error) {
	query := cluster.Query{Resource: snapshot.NamespaceType.API(), Whole: true}
	if only != "" {
		found, err := Get(ctx, c.cluster, snapshot.NamespaceType, "", only)
		if found != nil {
			return []snapshot.Object{found.Object}, err
		} else if !apierrors.IsForbidden(err) {
			return nil, err
		}
		query.Fields = "metadata.name=" + only // A role may allow either verb.
	}
	return c.decodeAll(ctx, snapshot.NamespaceType, query, func(*snapshot.Object) bool { return true })
}

// WithOwners links an object that was read alone to the owner that has its provider ID, as far as they can be read.
func WithOwners(ctx context.Context, c *cluster.Cluster, found snapshot.Found) *graph.Object {
	kindOf := func(f snapshot.Found) snapshot.Kind {
		return snapshot.Kind{Type: f.Type, Objects: snapshot.Read([]snapshot.Object{f.Object})}
	}
	s := &snapshot.Snapshot{Kinds: []snapshot.Kind{kindOf(found)}}
	if graph.NewObject(&found.Type, &found.Object).MayBorrowID() {
		for owner := ownerOf(ctx, c, found); owner != nil && len(s.Kinds) <= graph.MaxOwners; owner = ownerOf(ctx, c, *owner) {
			s.Kinds = append(s.Kinds, kindOf(*owner))
		}
	}
	return graph.New(s).ByUID(found.Object.Meta.UID)
}

func ownerOf(ctx context.Context, c *cluster.Cluster, child snapshot.Found) *snapshot.Found {
	meta := child.Object.Meta
	if !child.Object.Terminating() || len(child.Object.ProviderIDs) > 0 || len(meta.OwnerReferences) == 0 {
		return nil
	}
	reference := meta.OwnerReferences[0]
	group := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).Group
	resources, _ := discovery.Group(ctx, c.Discovery, group) // The owner only adds detail.
	for _, resource := range resources {
		if resource.Kind == reference.Kind {
			owner, _ := Get(ctx, c, snapshot.NewType(resource, snapshot.Asked), meta.Namespace, reference.Name)
			return owner
		}
	}
	return nil
}
