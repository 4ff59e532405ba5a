//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// awaitReplaced waits until the Cluster has one machine, which is none of those that it had.
func (f *site) awaitReplaced(before []string) {
	f.t.Helper()
	f.await(func() error {
		if now := machinesAt(f.namespace); len(now) != 1 || slices.Contains(before, now[0]) {
			return fmt.Errorf("the machines are %v", now)
		}
		return nil
	})
	f.awaitMachines(1)
}

func TestAProtectedClusterLivesItsLife(t *testing.T) {
	t.Parallel()
	t.Run("with the service up", func(t *testing.T) { liveAProtectedLife(t, true) })
	t.Run("with the service down", func(t *testing.T) { liveAProtectedLife(t, false) })
}

func liveAProtectedLife(t *testing.T, isUp bool) {
	t.Parallel()
	from := newSite(t, source).guard(isUp, "")
	from.bringUp(2)
	from.kubectl("label", "cluster/prod", "topology-guard.io/protect=true")
	from.scale(2) // That also drops the second group.
	from.awaitGroups(1)
	from.scale(1)

	before := machinesAt(from.namespace)
	from.kubectl("patch", "testmachinetemplate", "class", "--type=merge", "-p", `{"spec":{"template":{"spec":{"size":"large"}}}}`)
	from.kubectl("annotate", "cluster", "prod", "rotate=now")
	from.awaitReplaced(before)

	before = machinesAt(from.namespace)
	from.kubectl("patch", "cluster", "prod", "--type=merge", "-p", `{"spec":{"topology":{"version":"v1.33.1"}}}`)
	from.awaitReplaced(before)

	before = machinesAt(from.namespace)
	require.NoError(t, from.Create(ctx, plane.Object(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineHealthCheck,
		metadata: {namespace: `+from.namespace+`, name: all}, spec: {clusterName: prod, selector: {matchLabels: {cluster.x-k8s.io/cluster-name: prod}}}}`)))
	from.kubectl("annotate", "machines", "--all", "cluster.x-k8s.io/remediate-machine=")
	from.awaitReplaced(before)

	to := newSite(t, target)
	to.namespace = from.namespace
	to.guard(isUp, "")
	require.NoError(t, from.move(to, from.Kubeconfig))
	from.awaitEmpty()
	to.awaitMachines(1)
	require.Empty(t, slices.Concat(from.audit(policy.Denied), to.audit(policy.Denied)))

	_, err := to.Kubectl("delete", "cluster", "prod", "-n", to.namespace)
	require.ErrorContains(t, err, `"protect.topology-guard.io"`)
	to.kubectl("label", "cluster/prod", "topology-guard.io/protect-")
	to.deleteCluster()
	require.Empty(t, machinesAt(to.namespace))
}

func TestAProtectedClusterWhoseNamespaceWasDeletedInAnOutageCanBeMoved(t *testing.T) {
	t.Parallel()
	from := running(t, 2, "")
	from.kubectl("label", "cluster/prod", "topology-guard.io/protect=true")
	machines := machinesAt(from.namespace)
	from.pods[0].Crash()
	from.kubectl("delete", "namespace", from.namespace, "--wait=false")
	from.kubectl("wait", "namespace/"+from.namespace, "--for=condition=NamespaceDeletionContentFailure", "--timeout="+plane.Patience.String())
	from.startPod()
	out, err := from.run("why", "cluster/prod")
	require.NoError(t, err)
	require.Regexp(t, `(?s)can never scale.*clusterctl move -n `+from.namespace, out.Stdout)

	to := newSite(t, target)
	to.namespace = from.namespace
	to.guard(true, "")
	require.NoError(t, from.move(to, from.Kubeconfig))
	to.awaitMachines(2)
	require.ElementsMatch(t, machines, machinesAt(to.namespace))
	to.scale(3)
	to.kubectl("label", "cluster/prod", "topology-guard.io/protect-")
	to.deleteCluster()
}

// A hook stands for the time that a real machine takes to go.
func TestTheStepsForAClusterThatWasDeletedByMistake(t *testing.T) {
	t.Parallel()
	const hook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/slow"
	f := running(t, 2, "")
	f.kubectl("annotate", "machines", "--all", hook+"=")
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	f.awaitCause("Machine", causes.Hook)

	steps := suite.DocCommands(t, "docs/deleted-by-mistake.md")
	follow := func(step string) string {
		out, err := f.Paste("cd " + t.TempDir() + " && " + strings.ReplaceAll(step, "-n prod", "-n "+f.namespace))
		require.NoError(t, err)
		return out.Stdout
	}
	follow(steps[1])
	f.kubectl("wait", "machines", "--all", "--for=condition=Paused", "--timeout="+plane.Patience.String())
	f.kubectl("annotate", "machines", "--all", hook+"-")
	require.Contains(t, follow(steps[0]+" --dry-run --installation="+f.release.Name), "Time matters little")
	require.Contains(t, follow(steps[2]+" && kubectl config get-clusters --kubeconfig=prod.kubeconfig"), "NAME\n")
	require.Len(t, machinesAt(f.namespace), 2)
	require.Equal(t, "Cluster", f.audit(audit.Deleted)[0].Kind)

	follow(steps[3])
	f.requireCloudEmpty()
}
