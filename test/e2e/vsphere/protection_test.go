//go:build e2e

package vsphere

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/cases"
)

// withControlPlane returns a tenant that has two workers, and one Machine of a KubeadmControlPlane.
func withControlPlane(t *testing.T, name, login string) *customer {
	n := newTenant(t, name, login)
	n.Values["CONTROL_PLANE"] = "controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: prod}"
	n.Apply("control-plane.yaml")
	n.Apply("cluster.yaml")
	n.awaitVMs(3)
	return n
}

// irreplaceable names, with their UIDs, the live objects that no controller would make again.
func (n *customer) irreplaceable() string {
	const each = `jsonpath={range .items[*]}{.kind}/{.metadata.name} {.metadata.uid} {.metadata.deletionTimestamp}{"\n"}{end}`
	return n.Kubectl("get", "clusters,vsphereclusters,kubeadmcontrolplanes,machinedeployments,machinesets", "-o", each) +
		n.Kubectl("get", "machines,vspheremachines,kubeadmconfigs", "-l", "cluster.x-k8s.io/control-plane", "-o", each) +
		n.Kubectl("get", "secrets", "login", "prod-ca", "prod-etcd", "prod-sa", "prod-proxy", "-o", each)
}

// The replica is ended, so this one runs alone.
func TestEachObjectOfAProtectedCluster(t *testing.T) {
	n := withControlPlane(t, "everything", identity)
	source.GuardPod = n.TryToDeleteEverything(source.Guard, source.GuardPod,
		"VSphereVM", "VSphereClusterIdentity", "KubeadmControlPlane", "KubeadmConfig", "MachineSet", "Secret")
	n.Unprotect()
	n.requireEmpty()
}

func TestBulkDeletesTakeOnlyWorkersWhichAreReplaced(t *testing.T) {
	t.Parallel()
	n := withControlPlane(t, "bulk", ownSecret)
	n.Kubectl("label", "cluster/prod", "topology-guard.io/protect=true")
	kept := n.irreplaceable()
	controlPlane := n.Kubectl("get", "machines", "-l", "cluster.x-k8s.io/control-plane", "-o", "jsonpath={.items[0].spec.providerID}")
	for _, bulk := range []struct {
		args         string
		takesWorkers bool
	}{
		{"vspheremachines --all", false}, {"vspherevms --all", false}, {"machinesets --all", false}, {"secrets --all", false},
		{"machines --all --cascade=foreground", true}, {"cluster-api -l cluster.x-k8s.io/cluster-name=prod", true},
	} {
		before := n.vCenter.vms()
		_, err := source.Kubectl(append([]string{"delete", "-n", n.Name, "--wait=false"}, strings.Fields(bulk.args)...)...)
		require.ErrorContains(t, err, "denied the request", bulk.args)
		n.Apply("cluster.yaml") // It has the workers' bootstrap Secret.

		want := len(before)
		if bulk.takesWorkers {
			want = 1
		}
		n.Await(func() error {
			n.nudge()
			now := n.vCenter.vms()
			old := slices.DeleteFunc(slices.Clone(now), func(vm string) bool { return !slices.Contains(before, vm) })
			if len(now) != len(before) || len(old) != want {
				return fmt.Errorf("after delete %s, the VMs %v have become %v", bulk.args, before, now)
			}
			return nil
		})
		n.awaitVMs(3)
		require.Contains(t, n.vCenter.vms(), strings.TrimPrefix(controlPlane, "vsphere://"), bulk.args)
		require.Equal(t, kept, n.irreplaceable(), bulk.args)
	}
	n.Unprotect()
	n.requireEmpty()
}

func TestRenamingAnIdentityInGitKeepsItsSecret(t *testing.T) {
	t.Parallel()
	n := running(t, "rename", identity)
	n.Kubectl("label", "cluster/prod", "topology-guard.io/protect=true")
	n.KubectlOn(strings.Replace(n.Manifest(identity), "{name: rename}", "{name: renamed}", 1), "apply", "-f", "-")
	n.Kubectl("patch", "vspherecluster/prod", "--type=merge", "-p", `{"spec":{"identityRef":{"name":"renamed"}}}`)
	prune := func() error {
		_, err := source.Kubectl("delete", "vsphereclusteridentity/rename", "--as="+cases.Flux, "--as-group=system:masters")
		return err
	}
	n.Await(func() error { // The service learns of the new name a moment after it is stored.
		if err := prune(); err == nil || !strings.Contains(err.Error(), "Its provider would delete the Secret rename-login") {
			require.Error(t, err)
			return err
		}
		return nil
	})
	require.Empty(t, n.Kubectl("get", "secret/rename-login", "-n", "capv-system", "-o", "jsonpath={.metadata.deletionTimestamp}"))

	// This is what the refusal advises.
	copied := strings.NewReplacer("{name: rename}", "{name: renamed}", "rename-login", "renamed-login").Replace(n.Manifest(identity))
	n.KubectlOn(copied, "apply", "-f", "-")
	n.Await(prune)
	n.Unprotect()
	n.requireEmpty()
}
