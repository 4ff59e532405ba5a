package capi

import (
	"cmp"
	"strings"
)

// ClusterFinalizer holds a Cluster until Cluster API has deleted all its parts.
const ClusterFinalizer = "cluster.cluster.x-k8s.io"

// MachineSetTopologyFinalizer is, up to Cluster API 1.14, removed only from a MachineSet that has a MachineDeployment owner.
const MachineSetTopologyFinalizer = "machineset.topology.cluster.x-k8s.io"

// NeedsTopology reports whether the finalizer is a topology finalizer. Up to Cluster API 1.14, only the controllers behind the
// ClusterTopology gate remove those.
func NeedsTopology(finalizer string) bool { return strings.HasSuffix(finalizer, ".topology."+Group) }

// IsKubernetes reports whether Kubernetes itself removes the finalizer.
func IsKubernetes(finalizer string) bool {
	domain, _, _ := strings.Cut(finalizer, "/")
	return strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")
}

// cleanups says what Cluster API does before it removes each of its finalizers.
var cleanups = map[string]string{
	MachineSetTopologyFinalizer:                   "deleting its bootstrap and infrastructure templates",
	"machinedeployment.topology.cluster.x-k8s.io": "deleting its bootstrap and infrastructure templates and its MachineHealthCheck",
	"machine.cluster.x-k8s.io":                    "draining and deleting its node, and waiting for its infrastructure to go",
	"machinepool.cluster.x-k8s.io":                "deleting its nodes, and waiting for its infrastructure to go",
	ClusterFinalizer:                              "deleting its workers, control plane and infrastructure in order",
	"cluster.x-k8s.io/machineset":                 "deleting its Machines and waiting for them to go",
	"cluster.x-k8s.io/machinedeployment":          "deleting its MachineSets and waiting for them to go",
}

// Cleanup says what is skipped when the finalizer is removed by hand.
func Cleanup(finalizer string) string {
	return cmp.Or(cleanups[finalizer], "whatever its controller does on deletion")
}
