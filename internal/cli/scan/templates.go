package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

// checkTemplates finds topology-owned templates to which no Cluster API or provider object refers.
func (s *scanner) checkTemplates(ctx context.Context) error {
	templates, referrers, err := s.clusterAPIResources(ctx)
	if err != nil {
		return err
	}
	// Templates are read first, so that what is created during the scan can only add references.
	var candidates []Finding
	var names []clusterapi.Reference
	for _, resource := range templates {
		query := cluster.Query{Resource: resource, Namespace: s.Namespace, Selector: clusterapi.OwnedLabel}
		if err := s.EachMetadata(ctx, query, func(obj *metav1.ObjectMeta) error {
			if obj.DeletionTimestamp == nil {
				candidates = append(candidates, newFinding(Leaked, resource, obj, Cause{"unreferenced", "nothing refers to it"}))
				names = append(names, clusterapi.Reference{Namespace: obj.Namespace, Kind: resource.Kind, Name: obj.Name})
			}
			return nil
		}); err != nil {
			return err
		}
	}
	if len(candidates) == 0 {
		return nil
	}

	used := sets.New[clusterapi.Reference]()
	for _, resource := range referrers {
		if err := s.Each(ctx, cluster.Query{Resource: resource, Namespace: s.Namespace}, func(obj *unstructured.Unstructured) error {
			clusterapi.CollectReferences(obj.Object["spec"], obj.GetNamespace(), used)
			return nil
		}); err != nil {
			return err
		}
	}
	young := 0
	for i, candidate := range candidates {
		switch {
		case used.Has(names[i]):
		case time.Since(candidate.Since) <= s.StuckAfter: // Cluster API creates a template before what uses it.
			young++
		default:
			s.findings = append(s.findings, candidate)
		}
	}
	if young > 0 {
		s.Note(fmt.Sprintf("%d unused templates are younger than --stuck-after, and are left out", young))
	}
	return nil
}

// clusterAPIResources sorts the namespaced resources of Cluster API and its providers into templates and the rest.
func (s *scanner) clusterAPIResources(ctx context.Context) (templates, referrers []discovery.Resource, err error) {
	crds, err := s.CRDs(ctx)
	for _, crd := range crds {
		switch resource, err := s.Find(ctx, crd.GroupResource); {
		case errors.Is(err, discovery.ErrAbsent):
		case err != nil:
			return nil, nil, err
		case resource.Namespaced && clusterapi.IsTemplate(resource.Kind):
			templates = append(templates, resource)
		case resource.Namespaced:
			referrers = append(referrers, resource)
		}
	}
	// A reference passes from a MachineDeployment to its MachineSet, so reading in that order cannot miss it.
	slices.SortFunc(referrers, func(a, b discovery.Resource) int { return strings.Compare(a.Resource, b.Resource) })
	return templates, referrers, err
}
