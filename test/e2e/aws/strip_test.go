//go:build e2e

package aws

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/cases"
)

func TestNeitherAPersonNorFluxOrphansAnInstance(t *testing.T) {
	t.Parallel()
	require.NoError(t, management.Grant(cases.Flux, `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`))
	n := running(t, "stripped")
	machine := strings.Fields(n.Kubectl("get", "awsmachines", "-o", "name"))[0]
	strip := []string{"patch", machine, "-n", n.Name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`, "-o", "jsonpath={.metadata.finalizers}"}
	strippers := [][]string{strip, append(strip, "--as="+cases.Flux)}
	for _, args := range strippers {
		out, err := management.Kubectl(args...)
		require.NoError(t, err)
		require.Contains(t, out.Stdout, "awsmachine.infrastructure.cluster.x-k8s.io")
	}

	n.Kubectl("annotate", machine, "cluster.x-k8s.io/paused=") // So that it stays terminating.
	n.DeleteAnyway(machine)
	for _, args := range strippers {
		_, err := management.Kubectl(args...)
		require.ErrorContains(t, err, "would orphan aws://")
	}
	n.Kubectl("annotate", machine, "cluster.x-k8s.io/paused-")
	n.DeleteCluster()
	n.requireEmpty()
}
