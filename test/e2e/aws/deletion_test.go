//go:build e2e

package aws

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/e2e/tenant"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// requireAllListed requires that the Cluster has gone, and that the output and the audit log name all that it left.
func (n *customer) requireAllListed(out plane.Output, err error) {
	n.T.Helper()
	require.NoError(n.T, err)
	require.Empty(n.T, n.Kubectl("get", "clusters,machines,awsclusters,awsmachines", "-o", "name"))
	logged, err := suite.CLI(n.T, management.Plane, "audit", "-n", n.Name, suite.WriteFile(n.T, string(management.GuardPod.Stdout()))).Run()
	require.NoError(n.T, err)
	left := n.inCloud()
	require.Len(n.T, slices.DeleteFunc(slices.Clone(left), func(id string) bool { return !isInstance(id) }), 2)
	require.Greater(n.T, len(left), 10)
	for _, id := range left {
		require.Contains(n.T, out.Stdout, id)
		require.Contains(n.T, logged.Stdout, id)
	}
}

func TestAPlainDeletionLeavesTheCloudEmpty(t *testing.T) {
	t.Parallel()
	n := running(t, "plain")
	require.Greater(t, len(n.inCloud()), 10)
	n.DeleteCluster()
	n.requireEmpty()
	records, err := management.GuardPod.Audit()
	require.NoError(t, err)
	for _, r := range records {
		require.False(t, r.Namespace == n.Name && r.Decision == policy.Denied, r)
	}
}

func TestAHealthyDeletionIsLeftAlone(t *testing.T) {
	t.Parallel()
	n := running(t, "passing-error")
	answered, held := make(chan struct{}), &atomic.Bool{}
	answer := sync.OnceFunc(func() { close(answered) })
	defer answer()
	n.account.set("TerminateInstances", delayUntil(answered, held))
	n.account.set("DeleteVpc", stillInUse)
	n.DeleteCluster()
	suite.AwaitEqual(t, true, held.Load)
	n.RequireNothingReleased()

	answer()
	n.awaitVPCInUse()
	n.RequireNothingReleased()
	n.AwaitCause(1, "AWSCluster", "controller-failing", "DependencyViolation")
	n.Record("aws-passing-error", n.account.key)

	n.account.set("DeleteVpc", nil)
	n.requireEmpty()
}

func withoutCredentials(t *testing.T, name string) (*customer, tenant.Blocker) {
	n := running(t, name)
	n.DeleteAnyway("secret", name+"-keys", "-n", "capa-system")
	n.DeleteCluster()
	return n, n.AwaitCause(2, "AWSMachine", "credentials-gone", "Secret capa-system/"+name+"-keys, which does not exist", "not found")
}

func TestOneRunEndsADeletionWhoseCredentialsAreGone(t *testing.T) {
	t.Parallel()
	n, _ := withoutCredentials(t, "secret-gone")
	n.Record("aws-secret-gone", n.account.key)
	n.Kubectl("create", "clusterrolebinding", n.Name, "--clusterrole=topology-guard-oncall", "--user=on-call")
	n.Await(func() error { _, err := n.Run("why", "cluster/prod", "--as=on-call"); return err })
	n.requireAllListed(n.ReleaseBlockers("--as=on-call"))
}

func TestCreatingTheSecretAgainFinishesTheDeletion(t *testing.T) {
	t.Parallel()
	n, b := withoutCredentials(t, "secret-back")
	require.Equal(t, "none", b.Cause.Remedies[0].Risk)
	require.Contains(t, b.Cause.Fix, "Create that Secret again")
	n.BackOff("awsmachines")
	n.Apply("credentials.yaml")
	n.Paste(b.Cause.Command)
	n.Await(func() error {
		if left := n.inCloud(); slices.ContainsFunc(left, isInstance) {
			return fmt.Errorf("the retry has not ended the back-off: %v", left)
		}
		return nil
	})
	n.requireEmpty()
}

func isInstance(id string) bool { return strings.HasPrefix(id, "i-") }

// refused returns a tenant whose deletion has met a revoked key.
func refused(t *testing.T, name string) *customer {
	n := running(t, name)
	n.account.set("*", revokedKey)
	n.DeleteCluster()
	n.AwaitCause(2, "AWSMachine", "credentials-refused", "AuthFailure")
	return n
}

func withoutIdentity(t *testing.T, name string) *customer {
	n := running(t, name)
	n.DeleteAnyway("awsclusterstaticidentity", n.Name)
	n.DeleteCluster()
	n.AwaitCause(2, "AWSMachine", "credentials-gone", "which does not exist", "not found")
	return n
}

func TestOneRunEndsADeletionWhoseIdentityIsGone(t *testing.T) {
	t.Parallel()
	n := withoutIdentity(t, "no-identity")
	n.requireAllListed(n.ReleaseBlockers())
}

func TestWhatIsMendedDuringTheWatchIsLeft(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testing.T, string) (*customer, func()){
		"key": func(t *testing.T, name string) (*customer, func()) {
			n := refused(t, name)
			return n, func() { n.account.set("*", nil) }
		},
		"secret": func(t *testing.T, name string) (*customer, func()) {
			n, _ := withoutCredentials(t, name)
			return n, func() { n.Apply("credentials.yaml") }
		},
		"identity": func(t *testing.T, name string) (*customer, func()) {
			n := withoutIdentity(t, name)
			return n, func() { n.CreateAgain("AWSClusterStaticIdentity"); n.Apply("credentials.yaml") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, mend := fail(t, "mend-"+name)
			n.RequireNothingReleasedIfMended("awsmachines", mend)
			n.requireEmpty()
		})
	}
}

func TestTheDefaultWatchEndsADeletionWhoseKeyWasRevoked(t *testing.T) {
	t.Parallel()
	n := refused(t, "default-watch")
	n.requireAllListed(n.ReleaseAtItsOwnPace())
}

func TestOneRunEndsADeletionWhoseKeyWasRevoked(t *testing.T) {
	t.Parallel()
	n := refused(t, "revoked")
	n.Record("aws-key-revoked", n.account.key)
	n.requireAllListed(n.ReleaseBlockers())
}

func TestADeletionWhoseKeyWorksAgainIsLeft(t *testing.T) {
	t.Parallel()
	n := refused(t, "mended")
	n.BackOff("awsmachines")
	require.NotEmpty(t, n.AwaitCause(2, "AWSMachine", "credentials-refused").Cause.Releasable, "by the old reports")
	answered := make(chan struct{})
	answer := sync.OnceFunc(func() { close(answered) })
	defer answer()
	n.account.set("TerminateInstances", delayUntil(answered, &atomic.Bool{}))
	n.account.set("*", nil)
	n.RequireNothingReleased()
	answer()
	n.requireEmpty()
}

func TestTheUsersTimeRunsOutWhileTheProviderKeepsTrying(t *testing.T) {
	t.Parallel()
	n := running(t, "in-use")
	n.account.set("DeleteVpc", stillInUse)
	n.DeleteCluster()
	n.awaitVPCInUse()
	out, err := n.ReleaseBlockers("--stuck-after=20s")
	require.NoError(t, err)
	left := n.inCloud()
	require.Len(t, left, 1)
	require.Contains(t, out.Stdout, left[0]+"  (VPC, in "+region+")")
}

func TestAClusterThatWasDeletedWhilePaused(t *testing.T) {
	t.Parallel()
	n := running(t, "paused")
	before := n.inCloud()
	n.Kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":true}}`)
	n.DeleteCluster()
	cause := n.AwaitCause(1, "Cluster", "cluster-paused", "has not begun", "destroys 2 machines", "deleted-by-mistake.md").Cause
	require.Empty(t, cause.Command)
	n.RequireNothingReleased()
	require.Equal(t, before, n.inCloud())

	require.Equal(t, "destroys", cause.Remedies[1].Risk)
	n.Paste(cause.Remedies[1].Command)
	n.requireEmpty()
}

func TestTheProviderIsDown(t *testing.T) {
	n := running(t, "provider-down")
	require.NoError(t, capa.Crash())
	restart := sync.OnceValue(capa.Start)
	defer func() { _ = restart() }() // After a failure, the other tests still need it.
	n.DeleteCluster()
	n.AwaitCause(2, "AWSMachine", "controller-not-ready", "capa-system/capa-controller-manager")
	n.RequireNothingReleased()

	n.Record("aws-provider-down", n.account.key)
	out, err := n.ReleaseBlockers("--stuck-after=0s")
	require.Error(t, err)
	require.Empty(t, out.Stdout)
	require.Regexp(t, `(?s)webhook.*refuses.*kubectl delete \w+webhookconfiguration.*capa-`, out.Stderr)

	require.NoError(t, restart())
	n.requireEmpty()
}

func (n *customer) awaitVPCInUse() {
	n.Await(func() error {
		n.nudge()
		if !strings.Contains(n.Kubectl("get", "awscluster", "prod", "-o", "jsonpath={.status.conditions}"), "DependencyViolation") {
			return errors.New("the provider has not come to the VPC")
		}
		return nil
	})
}
