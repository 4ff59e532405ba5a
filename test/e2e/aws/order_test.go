//go:build e2e

package aws

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// everything has the Secret in capa-system first, then the identity, the AWSCluster and the Cluster.
func (n *customer) everything() string {
	return n.Manifest("credentials.yaml") + "---\n" + n.Manifest("cluster.yaml")
}

func (n *customer) requireNoCredentials() {
	n.T.Helper()
	require.Empty(n.T, n.Kubectl("get", "-n", "capa-system", "secret/"+n.Name+"-keys", "awsclusterstaticidentity/"+n.Name, "--ignore-not-found"))
}

func TestDeletingTheManifest(t *testing.T) {
	t.Parallel()
	for _, cascade := range []string{"background", "foreground"} {
		t.Run(cascade, func(t *testing.T) {
			t.Parallel()
			n := running(t, cascade)
			remove := management.Command("kubectl", "delete", "-f", "-", "--ignore-not-found", "--wait=false", "--cascade="+cascade)
			remove.Stdin = n.everything()
			_, err := remove.Run()
			for _, refused := range []string{"Secret capa-system/%s-keys", "AWSClusterStaticIdentity %s", "AWSCluster %s/prod"} {
				require.ErrorContains(t, err, fmt.Sprintf(refused, n.Name)+" is still needed by")
			}
			n.requireEmpty()
			n.KubectlOn(n.everything(), "delete", "-f", "-", "--ignore-not-found")
			n.requireNoCredentials()
		})
	}
}

func TestUninstallingAChart(t *testing.T) {
	t.Parallel()
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newTenant(t, "helm-"+name[len(name)-1:])
			n.KubectlOn(n.Manifest("credentials.yaml"), "delete", "-f", "-")
			helm := n.Helm(program, n.everything())
			require.NoError(t, helm("install"))
			n.AwaitInstances(2)
			require.Error(t, helm("uninstall"))
			n.requireEmpty()
			require.NoError(t, helm("uninstall"))
			n.requireNoCredentials()
		})
	}
}

func TestDeletingTheNamespace(t *testing.T) {
	t.Parallel()
	n := running(t, "namespace")
	n.Kubectl("delete", "namespace", n.Name, "--wait=false")
	n.requireEmpty()
	n.Kubectl("wait", "--for=delete", "namespace/"+n.Name, "--timeout="+plane.Patience.String())
	n.Kubectl("delete", "awsclusterstaticidentity", n.Name)
}

func TestAProtectedClusterKeepsEveryInstance(t *testing.T) {
	t.Parallel()
	n := running(t, "protected")
	before := n.inCloud()
	n.TryToDeleteProtected(n.everything(), "awsmachines.infrastructure.cluster.x-k8s.io")
	n.AwaitInstances(3)
	require.Subset(t, n.inCloud(), before)
	n.Unprotect()
	n.requireEmpty()
}

// The replica is ended, so this one runs alone.
func TestEachObjectOfAProtectedCluster(t *testing.T) {
	n := newTenant(t, "everything")
	n.Values["CONTROL_PLANE"] = "controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: prod}"
	stacked, _, _ := strings.Cut(n.Manifest("control-plane.yaml"), "    clusterConfiguration:")
	n.KubectlOn(strings.Replace(stacked, "replicas: 2", "replicas: 1", 1), "apply", "-f", "-")
	n.Apply("cluster.yaml")
	n.AwaitInstances(3)
	management.GuardPod = n.TryToDeleteEverything(management.Guard, management.GuardPod,
		"AWSMachine", "AWSClusterStaticIdentity", "KubeadmControlPlane", "KubeadmConfig", "MachineSet", "Secret")
	n.Unprotect()
	n.requireEmpty()
}
