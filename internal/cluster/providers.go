package cluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

// CRDs returns those of Cluster API and its providers, sorted by name.
func (c *Cluster) CRDs(ctx context.Context) (crds []clusterapi.CRD, err error) {
	all := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	err = c.EachMetadata(ctx, Query{Resource: discovery.Resource{GroupVersionResource: all}}, func(meta *metav1.ObjectMeta) error {
		if crd, ours := clusterapi.ReadCRD(meta); ours {
			crds = append(crds, crd)
		}
		return nil
	})
	return crds, err
}

// Managers finds every provider's by clusterctl's label, and the core one by the names that distributions give it too.
func (c *Cluster) Managers(ctx context.Context) (managers clusterapi.Managers, err error) {
	ways := []client.ListOption{client.HasLabels{clusterapi.ProviderLabel}}
	for _, name := range clusterapi.ManagerNames {
		ways = append(ways, client.MatchingFields{"metadata.name": name})
	}
	for _, by := range ways {
		list := &appsv1.DeploymentList{}
		if err := c.List(ctx, list, by); err != nil {
			return nil, err
		}
		for _, found := range list.Items {
			if clusterapi.IsManager(&found) && !slices.ContainsFunc(managers, func(m clusterapi.Manager) bool { return m.UID == found.UID }) {
				managers = append(managers, clusterapi.Manager{Deployment: &found})
			}
		}
	}
	return managers, nil
}
