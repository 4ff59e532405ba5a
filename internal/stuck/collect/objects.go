package collect

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

const phases = 3

// phaseOf orders the reads so that no reference to a template is missed. What is created meanwhile can only add
// references, and one passes from a MachineDeployment to its MachineSet.
func phaseOf(t capi.Type) int {
	switch {
	case capi.IsTemplate(t.Kind):
		return 0
	case t.GroupResource() == capi.MachineSets:
		return 2
	}
	return 1
}

// inPhases visits the kinds that can be listed.
func inPhases(kinds []snapshot.Kind, visit func(i int, t capi.Type)) {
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
	inPhases(kinds, func(i int, t capi.Type) {
		if t.Role == capi.Own && !t.Namespaced && namespace != "" { // Those that matter are looked up by name.
			return
		}
		kinds[i].Objects = snapshot.From(c.list(ctx, t, namespace, func(o *capi.Record) bool {
			return t.Role == capi.Own || o.Terminating() || c.Keep == nil || c.Keep(t, o)
		}))
	})
	return kinds
}

// list reads whole objects of Cluster API, its providers and their operators. Of other kinds it reads the metadata.
func (c *Collector) list(
	ctx context.Context, t capi.Type, namespace string, keep func(*capi.Record) bool,
) ([]capi.Record, error) {
	return c.cluster.Records(ctx, t, kube.Query{Namespace: namespace, Whole: t.BelongsToClusterAPI() || t.MayNeed()}, keep)
}

// Get reads one object, and returns nil if there is none.
func Get(ctx context.Context, c *kube.Cluster, t capi.Type, namespace, name string) (*snapshot.Found, error) {
	record, err := c.Record(ctx, t, namespace, name)
	if record == nil || err != nil {
		return nil, err
	}
	return &snapshot.Found{Type: t, Object: *record}, nil
}

func (c *Collector) namespaces(ctx context.Context, only string) ([]capi.Record, error) {
	query := kube.Query{Whole: true}
	if only != "" {
		found, err := Get(ctx, c.cluster, capi.NamespaceType, "", only)
		if found != nil {
			return []capi.Record{found.Object}, err
		} else if !apierrors.IsForbidden(err) {
			return nil, err
		}
		query.Fields = "metadata.name=" + only // A role may allow either verb.
	}
	return c.cluster.Records(ctx, capi.NamespaceType, query, func(*capi.Record) bool { return true })
}

// WithOwners links an object that was read alone to the owner that has its provider ID, as far as they can be read.
func WithOwners(ctx context.Context, c *kube.Cluster, found snapshot.Found) *graph.Object {
	kindOf := func(f snapshot.Found) snapshot.Kind {
		return snapshot.Kind{Type: f.Type, Objects: snapshot.Read([]capi.Record{f.Object})}
	}
	s := &snapshot.Snapshot{Kinds: []snapshot.Kind{kindOf(found)}}
	if graph.NewObject(&found.Type, &found.Object).MayBorrowID() {
		for owner := ownerOf(ctx, c, found); owner != nil && len(s.Kinds) <= graph.MaxOwners; owner = ownerOf(ctx, c, *owner) {
			s.Kinds = append(s.Kinds, kindOf(*owner))
		}
	}
	return graph.New(s).ByUID(found.Object.Meta.UID)
}

func ownerOf(ctx context.Context, c *kube.Cluster, child snapshot.Found) *snapshot.Found {
	meta := child.Object.Meta
	if !child.Object.Terminating() || len(child.Object.ProviderIDs) > 0 || len(meta.OwnerReferences) == 0 {
		return nil
	}
	reference := meta.OwnerReferences[0]
	group := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).Group
	return getByKind(ctx, c, capi.Reference{Namespace: meta.Namespace, Kind: reference.Kind, Name: reference.Name}, group)
}

// Parts returns a Cluster's provider's cluster and its control plane, as far as they can be read.
func Parts(ctx context.Context, c *kube.Cluster, cluster capi.Reference) (parts []*capi.Object) {
	found := getByKind(ctx, c, cluster, capi.Group)
	if found == nil {
		return nil
	}
	infrastructure, controlPlane := graph.NewObject(&found.Type, &found.Object).Parts()
	for _, reference := range []capi.Reference{infrastructure, controlPlane} {
		if part := getByKind(ctx, c, reference, capi.PartGroups...); part != nil {
			parts = append(parts, new(capi.NewObject(&part.Type, &part.Object)))
		}
	}
	return parts
}

// getByKind reads an object that only adds detail, and so returns nil for any failure.
func getByKind(ctx context.Context, c *kube.Cluster, reference capi.Reference, groups ...string) *snapshot.Found {
	for _, group := range groups {
		resources, _ := kube.Served(ctx, c.Discovery, group)
		if i := slices.IndexFunc(resources, func(r capi.Resource) bool { return r.Kind == reference.Kind }); i >= 0 {
			found, _ := Get(ctx, c, capi.TypeOfResource(resources[i]), reference.Namespace, reference.Name)
			return found
		}
	}
	return nil
}
