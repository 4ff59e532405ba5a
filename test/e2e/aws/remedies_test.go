//go:build e2e

package aws

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests follow the safe remedy that why prints, and see the deletion finish with the cloud empty.

func TestCreatingTheProvidersClusterAgain(t *testing.T) {
	t.Parallel()
	n := running(t, "all-at-once")
	n.Kubectl("annotate", "machines", "--all", "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test=")
	n.DeleteCluster()
	n.DeleteAnyway("awscluster", "prod")
	_, err := n.Run("release", "awscluster/prod", "--finalizer=*", "--reason=test")
	require.NoError(t, err)
	n.Kubectl("annotate", "machines", "--all", "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test-")

	b := n.AwaitCause(2, "AWSMachine", "reference-missing", "AWSCluster/prod, which does not exist")
	require.Equal(t, "none", b.Cause.Remedies[0].Risk)
	require.Contains(t, b.Cause.Fix, "Create that AWSCluster again")
	n.RequireNothingReleased()
	n.CreateAgain("AWSCluster")
	n.requireEmpty()
}

func TestCreatingTheIdentityAgain(t *testing.T) {
	t.Parallel()
	n := running(t, "identity-gone")
	n.DeleteAnyway("awsclusterstaticidentity", n.Name)
	n.DeleteCluster()
	b := n.AwaitCause(2, "AWSMachine", "credentials-gone", "AWSClusterStaticIdentity/identity-gone, which does not exist", "not found")
	require.Contains(t, b.Cause.Fix, "Create that AWSClusterStaticIdentity again")
	n.CreateAgain("AWSClusterStaticIdentity")
	n.Apply("credentials.yaml") // The identity may have owned its Secret.
	n.requireEmpty()
}

func TestMakingTheKeyWorkAgain(t *testing.T) {
	t.Parallel()
	n := running(t, "key-back")
	n.account.set("*", revokedKey)
	n.DeleteCluster()
	require.Contains(t, n.AwaitCause(2, "AWSMachine", "credentials-refused").Cause.Fix, "working credentials in Secret capa-system/key-back-keys")
	n.account.set("*", nil)
	n.requireEmpty()
}
