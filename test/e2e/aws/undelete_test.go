//go:build e2e

package aws

import (
	"slices"
	"strings"
	"testing"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
)

func TestUndelete(t *testing.T) {
	t.Parallel()
	tenant.Undelete(t, func(t *testing.T, name string, fromClass bool) tenant.Running {
		n := newTenant(t, name)
		n.Values["CONTROL_PLANE"] = "controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: prod}"
		manifest := n.Manifest("credentials.yaml") + "\n---\n" + n.Manifest("cluster.yaml") + "\n---\n" + n.Manifest("first-member.yaml")
		if fromClass {
			manifest = n.Manifest("class.yaml")
		}
		n.KubectlOn(manifest, "apply", "-f", "-")
		instances := func() []string {
			return slices.DeleteFunc(n.inCloud(), func(id string) bool { return !strings.HasPrefix(id, "i-") })
		}
		up := tenant.Running{
			Tenant: n.Tenant, Manifest: manifest, MachineKind: "awsmachines", VMs: instances, Nudge: n.nudge, RequireEmpty: n.requireEmpty,
		}
		up.AwaitVMs(3)
		return up
	})
}
