// Package clusterapi holds what the project knows about Cluster API and its providers. It makes no request.
package clusterapi

import (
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
	Clusters    = schema.GroupResource{Group: Group, Resource: "clusters"}
	Machines    = schema.GroupResource{Group: Group, Resource: "machines"}
	MachineSets = schema.GroupResource{Group: Group, Resource: "machinesets"}
)
