package scan

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

type clusterState struct{ gone, paused bool }

// clusterAPICauses returns the reasons for which Cluster API never finishes a deletion.
func (s *scanner) clusterAPICauses(ctx context.Context, resource discovery.Resource, obj *metav1.ObjectMeta) ([]Cause, error) {
	var causes []Cause
	name, err := s.clusterName(ctx, resource, obj)
	if err != nil {
		return nil, err
	}
	if name != "" {
		switch state, err := s.clusterState(ctx, obj.Namespace, name); {
		case err != nil:
			return nil, err
		case state.gone:
			causes = append(causes, Cause{"cluster-gone", "Cluster " + name + " is gone, so only a release can free it"})
		case state.paused:
			causes = append(causes, Cause{"cluster-paused", "Cluster " + name + " is paused"})
		}
	}
	if metav1.HasAnnotation(*obj, clusterapi.PausedAnnotation) {
		causes = append(causes, Cause{"paused", "it has the annotation " + clusterapi.PausedAnnotation})
	}
	if slices.Contains(obj.Finalizers, clusterapi.MachineSetTopologyFinalizer) &&
		!slices.ContainsFunc(obj.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "MachineDeployment" }) {
		causes = append(causes, Cause{"no-owner", "it has no MachineDeployment owner"})
	}
	return causes, nil
}

func (s *scanner) clusterName(ctx context.Context, resource discovery.Resource, obj *metav1.ObjectMeta) (string, error) {
	if resource.Resource == "clusters" {
		return obj.Name, nil
	}
	if name := obj.Labels[clusterapi.ClusterNameLabel]; name != "" {
		return name, nil
	}
	whole, err := s.Dynamic.Resource(resource.GroupVersionResource).Namespace(obj.Namespace).Get(ctx, obj.Name, metav1.GetOptions{})
	if err != nil {
		return "", client.IgnoreNotFound(err)
	}
	name, _, _ := unstructured.NestedString(whole.Object, "spec", "clusterName")
	return name, nil
}

func (s *scanner) clusterState(ctx context.Context, namespace, name string) (clusterState, error) {
	key := namespace + "/" + name
	state, known := s.clusters[key]
	if known {
		return state, nil
	}
	var whole *unstructured.Unstructured
	clusters, err := s.Find(ctx, clusterapi.Clusters)
	if err == nil {
		whole, err = s.Dynamic.Resource(clusters.GroupVersionResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err), errors.Is(err, discovery.ErrAbsent):
		state.gone = true
	case err != nil:
		return state, err
	default:
		state.paused, _, _ = unstructured.NestedBool(whole.Object, "spec", "paused")
	}
	s.clusters[key] = state
	return state, nil
}
