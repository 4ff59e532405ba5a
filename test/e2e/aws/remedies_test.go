//go:build e2e

package aws

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests follow the safe remedy that why prints, and see the deletion finish with the cloud empty.

func TestCreatingTheProvidersClusterAgain(t *testing.T) {
	t.Parallel()
	n := running(t, "all-at-once")
	n.kubectl("annotate", "machines", "--all", "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test=")
	n.deleteCluster()
	n.deleteAnyway("awscluster", "prod")
	_, err := n.run("release", "awscluster/prod", "--finalizer=*", "--reason=test")
	require.NoError(t, err)
	n.kubectl("annotate", "machines", "--all", "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test-")

	b := n.awaitCause(2, "AWSMachine", "reference-missing", "AWSCluster/prod, which does not exist")
	require.Equal(t, "none", b.Cause.Remedies[0].Risk)
	require.Contains(t, b.Cause.Fix, "Create that AWSCluster again")
	n.requireNothingReleased()
	n.createAgain("AWSCluster")
	n.requireEmpty()
}

func TestCreatingTheIdentityAgain(t *testing.T) {
	t.Parallel()
	n := running(t, "identity-gone")
	n.deleteAnyway("awsclusterstaticidentity", n.name)
	n.deleteCluster()
	b := n.awaitCause(2, "AWSMachine", "credentials-gone", "AWSClusterStaticIdentity/identity-gone, which does not exist", "not found")
	require.Contains(t, b.Cause.Fix, "Create that AWSClusterStaticIdentity again")
	n.createAgain("AWSClusterStaticIdentity")
	n.apply("credentials.yaml") // The identity may have owned its Secret.
	n.requireEmpty()
}

func TestMakingTheKeyWorkAgain(t *testing.T) {
	t.Parallel()
	n := running(t, "key-back")
	n.account.set("*", revokedKey)
	n.deleteCluster()
	require.Contains(t, n.awaitCause(2, "AWSMachine", "credentials-refused").Cause.Fix, "Secret capa-system/key-back-keys work again")
	n.account.set("*", nil)
	n.requireEmpty()
}

// createAgain applies the one object of that kind from the Cluster's manifest.
func (n *tenant) createAgain(kind string) {
	n.t.Helper()
	for document := range strings.SplitSeq(n.manifest("cluster.yaml"), "---\n") {
		if strings.Contains(document, "\nkind: "+kind+"\n") {
			n.kubectlOn(document, "apply", "-f", "-")
			return
		}
	}
	n.t.Fatal("the manifest has no", kind)
}
