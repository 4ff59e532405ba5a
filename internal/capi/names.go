// Package capi is the one model of Cluster API, for the webhook and the commands alike: what an object is, whose it is,
// what it refers to and stands for, who uses it, and where its manager runs. It makes no request.
package capi

import "k8s.io/apimachinery/pkg/runtime/schema"

// Cluster API's own names.
const (
	Group = "cluster.x-k8s.io"
	// OwnedLabel marks what a ClusterClass topology manages.
	OwnedLabel        = "topology.cluster.x-k8s.io/owned"
	ClusterNameLabel  = "cluster.x-k8s.io/cluster-name"
	ControlPlaneLabel = "cluster.x-k8s.io/control-plane"
	// DeploymentNameLabel names the MachineDeployment of a MachineSet.
	DeploymentNameLabel = "cluster.x-k8s.io/deployment-name"
	// ProviderLabel is on every component that clusterctl installs.
	ProviderLabel    = "cluster.x-k8s.io/provider"
	PausedAnnotation = "cluster.x-k8s.io/paused"
	// ManagedByAnnotation says that something other than its provider looks after a provider's cluster.
	ManagedByAnnotation = "cluster.x-k8s.io/managed-by"
	// MoveAnnotation is what clusterctl move sets on an object before it takes it away.
	MoveAnnotation = "clusterctl.cluster.x-k8s.io/delete-for-move"
)

// The resources of these names.
var (
	Clusters           = schema.GroupResource{Group: Group, Resource: "clusters"}
	MachineDeployments = schema.GroupResource{Group: Group, Resource: "machinedeployments"}
	ClusterClasses     = schema.GroupResource{Group: Group, Resource: "clusterclasses"}
	Machines           = schema.GroupResource{Group: Group, Resource: "machines"}
	MachinePools       = schema.GroupResource{Group: Group, Resource: "machinepools"}
	MachineSets        = schema.GroupResource{Group: Group, Resource: "machinesets"}
)
