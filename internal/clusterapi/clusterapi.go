// Package clusterapi holds what the project knows about Cluster API and its providers. It makes no request.
package clusterapi

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Cluster API's own names.
const (
	Group = "cluster.x-k8s.io"
	// OwnedLabel marks what a ClusterClass topology manages.
	OwnedLabel       = "topology.cluster.x-k8s.io/owned"
	ClusterNameLabel = "cluster.x-k8s.io/cluster-name"
	// ProviderLabel is on every component that clusterctl installs.
	ProviderLabel    = "cluster.x-k8s.io/provider"
	PausedAnnotation = "cluster.x-k8s.io/paused"
)

// Clusters is the resource of that name.
var Clusters = schema.GroupResource{Group: Group, Resource: "clusters"}

// OwnsCRD reports whether a CRD is Cluster API's or a provider's. A provider may use any group, but must label its
// CRDs with the contracts that it meets.
func OwnsCRD(crd *metav1.ObjectMeta) bool {
	for label := range crd.Labels {
		if strings.HasPrefix(label, Group+"/v") {
			return true
		}
	}
	return strings.HasSuffix(crd.Name, "."+Group)
}
