package clusterapi

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// CoreProvider is the ProviderLabel of Cluster API's own manager.
const CoreProvider = "cluster-api"

// ManagerNames are what distributions call the manager's Deployment where it has no ProviderLabel.
var ManagerNames = []string{"capi-controller-manager", "cluster-api"}

var topologyGate = regexp.MustCompile(`ClusterTopology=(\w+)`)

// TopologyEnabled reports whether the manager's ClusterTopology feature gate is on. It is off by default, and the last
// setting wins.
func TopologyEnabled(manager corev1.PodSpec) (on bool) {
	for _, c := range manager.Containers {
		for _, setting := range topologyGate.FindAllStringSubmatch(strings.Join(slices.Concat(c.Command, c.Args), " "), -1) {
			on, _ = strconv.ParseBool(setting[1])
		}
	}
	return on
}
