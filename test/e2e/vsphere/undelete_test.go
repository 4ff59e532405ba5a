//go:build e2e

package vsphere

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
)

func TestUndelete(t *testing.T) {
	t.Parallel()
	tenant.Undelete(t, func(t *testing.T, name string, fromClass bool) tenant.Running {
		n := newTenant(t, name, ownSecret)
		n.Values["CONTROL_PLANE"] = "controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: prod}"
		manifest := n.everything() + "\n---\n" + n.Manifest("control-plane.yaml")
		if fromClass {
			manifest = n.Manifest("class.yaml")
		}
		n.KubectlOn(manifest, "apply", "-f", "-")
		up := tenant.Running{
			Tenant: n.Tenant, Manifest: manifest, MachineKind: "vspheremachines", VMs: n.vCenter.vms, Nudge: n.nudge, RequireEmpty: n.requireEmpty,
		}
		up.AwaitVMs(3)
		return up
	})
}

func TestARestoredClusterMoves(t *testing.T) {
	t.Parallel()
	n := running(t, "undo-move", ownSecret)
	before := n.vCenter.vms()
	n.Kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":true}}`)
	n.DeleteCluster()
	_, err := n.Run("undelete", "cluster/prod", "--yes", "--reason=test", "--journal="+filepath.Join(t.TempDir(), "journal"))
	require.NoError(t, err)
	n.Kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":false}}`)
	n.moveAndRequire(before)
	n.Unprotect()
	n.requireEmpty()
}
