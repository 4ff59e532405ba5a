//go:build e2e

package aws

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// deleteAnyway deletes an object that is in use, by the command in its refusal.
func (n *tenant) deleteAnyway(target ...string) {
	n.t.Helper()
	_, err := management.Kubectl(append([]string{"-n", n.name, "delete", "--wait=false"}, target...)...)
	n.paste(suite.CommandIn(n.t, err, "kubectl annotate"))
}

// everything has the Secret in capa-system first, then the identity, the AWSCluster and the Cluster.
func (n *tenant) everything() string {
	return n.manifest("credentials.yaml") + "---\n" + n.manifest("cluster.yaml")
}

func (n *tenant) requireNoCredentials() {
	n.t.Helper()
	require.Empty(n.t, n.kubectl("get", "-n", "capa-system", "secret/"+n.name+"-keys", "awsclusterstaticidentity/"+n.name, "--ignore-not-found"))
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
				require.ErrorContains(t, err, fmt.Sprintf(refused, n.name)+" is still needed by")
			}
			n.requireEmpty()
			n.kubectlOn(n.everything(), "delete", "-f", "-", "--ignore-not-found")
			n.requireNoCredentials()
		})
	}
}

func TestUninstallingAChart(t *testing.T) {
	t.Parallel()
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, chart := newTenant(t, "helm-"+name[len(name)-1:]), t.TempDir()
			n.kubectlOn(n.manifest("credentials.yaml"), "delete", "-f", "-")
			require.NoError(t, plane.WriteFiles(chart, map[string][]byte{"Chart.yaml": []byte("{apiVersion: v2, name: prod, version: 1.0.0}")}))
			require.NoError(t, plane.WriteFiles(filepath.Join(chart, "templates"), map[string][]byte{"all.yaml": []byte(n.everything())}))
			helm := func(args ...string) error {
				_, err := management.Command(program, append(args, "-n", n.name)...).Run()
				return err
			}
			require.NoError(t, helm("install", "prod", chart))
			n.awaitInstances(2)
			require.Error(t, helm("uninstall", "prod"))
			n.requireEmpty()
			require.NoError(t, helm("uninstall", "prod"))
			n.requireNoCredentials()
		})
	}
}

func TestDeletingTheNamespace(t *testing.T) {
	t.Parallel()
	n := running(t, "namespace")
	n.kubectl("delete", "namespace", n.name, "--wait=false")
	n.requireEmpty()
	n.kubectl("wait", "--for=delete", "namespace/"+n.name, "--timeout="+plane.Patience.String())
	n.kubectl("delete", "awsclusterstaticidentity", n.name)
}
