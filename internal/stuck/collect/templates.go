package collect

import (
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Search looks for mentions of the templates in every custom kind and namespace that the user may read, and adds what it
// finds to the snapshot.
func (c *Collector) Search(ctx context.Context, s *snapshot.Snapshot, templates []*graph.Object) {
	if len(templates) == 0 {
		return
	}
	wanted, homes := snapshot.Templates{}, map[string]bool{}
	for _, template := range templates {
		wanted.Add(template.Reference())
		homes[template.Meta.Namespace] = true
	}
	kinds := c.customKinds(ctx, func(capi.Type) bool { return true })
	searches := make([][]snapshot.Search, len(kinds))
	for i, kind := range kinds {
		if failure := kind.Objects.Failure(); failure != nil {
			unread := snapshot.Failed[[]snapshot.Use](errors.New(failure.Error))
			searches[i] = []snapshot.Search{{Where: kind.Type.GroupResource().String(), Uses: unread}}
		}
	}
	inPhases(kinds, func(i int, t capi.Type) {
		searches[i] = c.searchKind(ctx, t, wanted, slices.Sorted(maps.Keys(homes)))
	})
	s.Searches = snapshot.Read(slices.Concat(searches...))
}

// searchKind makes do with the templates' own namespaces if it may not look in all.
func (c *Collector) searchKind(ctx context.Context, t capi.Type, wanted snapshot.Templates, homes []string) []snapshot.Search {
	name := t.GroupResource().String()
	uses, err := c.usesIn(ctx, t, "", wanted)
	if !apierrors.IsForbidden(err) || !t.Namespaced {
		return []snapshot.Search{{Where: name, Uses: snapshot.From(uses, err)}}
	}
	searches := []snapshot.Search{{Where: name + " in other namespaces", Uses: snapshot.Failed[[]snapshot.Use](err)}}
	for _, namespace := range homes {
		uses, err := c.usesIn(ctx, t, namespace, wanted)
		searches = append(searches, snapshot.Search{Where: name + " in namespace " + namespace, Uses: snapshot.From(uses, err)})
	}
	return searches
}

func (c *Collector) usesIn(
	ctx context.Context, t capi.Type, namespace string, wanted snapshot.Templates,
) (all []snapshot.Use, err error) {
	err = c.cluster.Each(ctx, kube.Query{Resource: t.API(), Namespace: namespace, Whole: true}, func(raw []byte) error {
		uses, err := wanted.UsesIn(t.Kind, raw)
		all = append(all, uses...)
		return err
	})
	return all, err
}
