// Package clusterapi holds what the project knows about Cluster API and its providers. It makes no request.
package clusterapi

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Cluster API's own names.
const (
	Group = "cluster.x-k8s.io"
	// OwnedLabel marks what a ClusterClass topology manages.
	OwnedLabel       = "topology.cluster.x-k8s.io/owned"
	ClusterNameLabel = "cluster.x-k8s.io/cluster-name"
	// DeploymentNameLabel names the MachineDeployment of a MachineSet.
	DeploymentNameLabel = "cluster.x-k8s.io/deployment-name"
	// ProviderLabel is on every component that clusterctl installs.
	ProviderLabel    = "cluster.x-k8s.io/provider"
	PausedAnnotation = "cluster.x-k8s.io/paused"
	// MoveAnnotation is what clusterctl move sets on an object before it takes it away.
	MoveAnnotation = "clusterctl.cluster.x-k8s.io/delete-for-move"
)

// The resources of these names.
var (
	Clusters       = schema.GroupResource{Group: Group, Resource: "clusters"}
	ClusterClasses = schema.GroupResource{Group: Group, Resource: "clusterclasses"}
	Machines       = schema.GroupResource{Group: Group, Resource: "machines"}
	MachinePools   = schema.GroupResource{Group: Group, Resource: "machinepools"}
	MachineSets    = schema.GroupResource{Group: Group, Resource: "machinesets"}
)

// IsTemplate reports whether a kind is a template.
func IsTemplate(kind string) bool { return strings.HasSuffix(kind, "Template") }

// IsMachine reports whether a kind is a machine or a pool of them, Cluster API's or a provider's.
func IsMachine(kind string) bool {
	return strings.HasSuffix(kind, "Machine") || strings.HasSuffix(kind, "MachinePool")
}

// IsControlPlane reports whether a kind is a control plane.
func IsControlPlane(kind string) bool { return strings.HasSuffix(kind, "ControlPlane") }

// IsProviderCluster reports whether a kind is one such as AWSCluster, which stands for a Cluster's network.
func IsProviderCluster(kind string) bool {
	return kind != "Cluster" && strings.HasSuffix(kind, "Cluster")
}

// IsCredential reports whether a kind holds credentials, or leads to them.
func IsCredential(kind string) bool { return kind == "Secret" || strings.HasSuffix(kind, "Identity") }
