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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/served"
)

// reference leaves the group out: mistaking a leak for a use is harmless, and the reverse is not.
type reference struct{ namespace, kind, name string }

// checkTemplates finds topology-owned templates to which no Cluster API or provider object refers.
func (s *scanner) checkTemplates(ctx context.Context) error {
	templates, referrers, err := s.clusterAPIResources(ctx)
	if err != nil {
		return err
	}
	// Templates are read first, so that what is created during the scan can only add references.
	var candidates []Finding
	var names []reference
	for _, resource := range templates {
		query := cluster.Query{Resource: resource, Namespace: s.Namespace, Selector: ownedLabel}
		if err := s.EachMetadata(ctx, query, func(obj *metav1.ObjectMeta) error {
			if obj.DeletionTimestamp == nil {
				candidates = append(candidates, newFinding(Leaked, resource, obj, Cause{"unreferenced", "nothing refers to it"}))
				names = append(names, reference{obj.Namespace, resource.Kind, obj.Name})
			}
			return nil
		}); err != nil {
			return err
		}
	}
	if len(candidates) == 0 {
		return nil
	}

	used := sets.New[reference]()
	for _, resource := range referrers {
		if err := s.Each(ctx, cluster.Query{Resource: resource, Namespace: s.Namespace}, func(obj *unstructured.Unstructured) error {
			collect(obj.Object["spec"], obj.GetNamespace(), used)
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
func (s *scanner) clusterAPIResources(ctx context.Context) (templates, referrers []served.Resource, err error) {
	crds := served.Resource{GroupVersionResource: schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}}
	err = s.EachMetadata(ctx, cluster.Query{Resource: crds}, func(crd *metav1.ObjectMeta) error {
		// A provider may use any group, but must label its CRDs with the contracts that it meets.
		provider := strings.HasSuffix(crd.Name, "."+clusterAPI)
		for label := range crd.Labels {
			provider = provider || strings.HasPrefix(label, clusterAPI+"/v")
		}
		if !provider {
			return nil
		}
		switch resource, err := s.Find(ctx, schema.ParseGroupResource(crd.Name)); {
		case errors.Is(err, served.ErrAbsent):
		case err != nil:
			return err
		case resource.Namespaced && strings.HasSuffix(resource.Kind, "Template"):
			templates = append(templates, resource)
		case resource.Namespaced:
			referrers = append(referrers, resource)
		}
		return nil
	})
	// A reference passes from a MachineDeployment to its MachineSet, so reading in that order cannot miss it.
	slices.SortFunc(referrers, func(a, b served.Resource) int { return strings.Compare(a.Resource, b.Resource) })
	return templates, referrers, err
}

// collect adds every kind and name that stand together anywhere in a JSON value. That covers the references of every
// API version and provider without knowing their schemas.
func collect(value any, namespace string, used sets.Set[reference]) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			collect(item, namespace, used)
		}
	case map[string]any:
		kind, _ := value["kind"].(string)
		if name, ok := value["name"].(string); ok && strings.HasSuffix(kind, "Template") {
			other, _ := value["namespace"].(string)
			used.Insert(reference{namespace, kind, name}, reference{other, kind, name})
		}
		for _, item := range value {
			collect(item, namespace, used)
		}
	}
}
