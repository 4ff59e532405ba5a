//go:build e2e

package tenant

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
)

type stored = metav1.PartialObjectMetadata

// everything asks the API server for all that has to do with the tenant: each object in its namespace, each elsewhere that is
// named after it, and the CRDs of those. No list of ours says which kinds there are.
func (n *Tenant) everything() (all []*stored) {
	ctx := context.Background()
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(n.Management.Config).ServerPreferredResources()
	require.NoError(n.T, err)
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if !sets.New(resource.Verbs...).HasAll("list", "delete") || resource.Kind == "Event" {
				continue
			}
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			found := &metav1.PartialObjectMetadataList{}
			found.SetGroupVersionKind(kind)
			require.NoError(n.T, n.Management.List(ctx, found))
			before := len(all)
			for _, o := range found.Items {
				if o.Namespace == n.Name || o.Name == n.Name || strings.HasPrefix(o.Name, n.Name+"-") {
					o.SetGroupVersionKind(kind)
					all = append(all, &o)
				}
			}
			if len(all) > before && strings.HasSuffix(kind.Group, "cluster.x-k8s.io") {
				crd := &stored{ObjectMeta: metav1.ObjectMeta{Name: resource.Name + "." + kind.Group}}
				crd.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"})
				all = append(all, crd)
			}
		}
	}
	return all
}

// rowThatPasses returns the row of the manual's tables that lets the delete through, or "".
func rowThatPasses(o *stored, isUp bool, all []*stored) string {
	isItsConfig := func(other *stored) bool { return other.Kind == "KubeadmConfig" && other.Name == o.Name }
	switch {
	case o.Kind == "Machine" && !metav1.HasLabel(o.ObjectMeta, "cluster.x-k8s.io/control-plane"):
		return "a worker's Machine that a controller will replace"
	case strings.HasSuffix(o.Kind, "Template"):
		return "a template that the user wrote"
	case o.Kind == "CustomResourceDefinition" && strings.Contains(o.Name, "templates.") && isUp:
		return "a CRD whose objects could all be deleted by name"
	case o.Kind == "Secret" && (o.Name == "prod-kubeconfig" || o.Name == "prod-bootstrap" || slices.ContainsFunc(all, isItsConfig)):
		return "the kubeconfig, or a bootstrap Secret"
	case o.Kind == "ConfigMap" && o.Name == "prod-lock": // The kubeadm provider holds it until the first machine has come up.
		return "a ConfigMap"
	case o.Kind == "Namespace" && !isUp:
		return "a namespace, in an outage"
	}
	return ""
}

// TryToDeleteEverything protects the Cluster, and tries the delete of each of its objects in a dry run, as a person and as a tool.
// Then it ends the replica, tries them all again, and returns a new one. It requires that it has met each of the kinds.
func (n *Tenant) TryToDeleteEverything(guard *plane.Release, pod *plane.Pod, kinds ...string) *plane.Pod {
	ctx := context.Background()
	n.Kubectl("label", "cluster/prod", "topology-guard.io/protect=true")
	tool, err := plane.NewClient(n.Management.As(cases.Flux, "system:masters"))
	require.NoError(n.T, err)
	all := n.everything()
	for _, kind := range kinds {
		require.True(n.T, slices.ContainsFunc(all, func(o *stored) bool { return o.Kind == kind }), "there is no %s", kind)
	}
	for _, isUp := range []bool{true, false} {
		for _, o := range all {
			row := rowThatPasses(o, isUp, all)
			for _, asker := range []client.Client{n.Management, tool} {
				err := asker.Delete(ctx, o, client.DryRunAll)
				if row == "" {
					require.ErrorContains(n.T, err, `.topology-guard.io"`, "%s %s, with the service up: %t", o.Kind, o.Name, isUp)
				} else {
					require.NoError(n.T, err, row)
				}
			}
		}
		pod.Crash()
	}
	n.T.Logf("tried %d objects", len(all))
	fresh, err := guard.StartPod()
	require.NoError(n.T, errors.Join(err, CheckNoControllerRefused(pod)))
	return fresh
}
