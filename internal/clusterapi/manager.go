package clusterapi

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// CoreProvider is the ProviderLabel of Cluster API's own manager.
const CoreProvider = "cluster-api"

// ManagerNames are what distributions call the manager's Deployment where it has no ProviderLabel.
var ManagerNames = []string{"capi-controller-manager", "cluster-api"}

var topologyGate = regexp.MustCompile(`ClusterTopology=(?i:true|t|1)\b`)

// TopologyEnabled reports whether the manager's ClusterTopology feature gate is on. It is off by default.
func TopologyEnabled(manager corev1.PodSpec) bool {
	return slices.ContainsFunc(manager.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(slices.Concat(c.Command, c.Args), topologyGate.MatchString)
	})
}
