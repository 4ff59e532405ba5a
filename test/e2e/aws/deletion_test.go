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
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func (n *tenant) deleteCluster() { n.kubectl("delete", "cluster", "prod", "--wait=false") }

// requireNothingReleased runs release --blockers, which must leave everything to the controllers.
func (n *tenant) requireNothingReleased() {
	n.t.Helper()
	out, err := n.releaseBlockers()
	require.ErrorContains(n.t, err, "nothing that is left may be released")
	require.Empty(n.t, out.Stdout)
}

// requireAllListed requires that the Cluster has gone, and that the output and the audit log name all that it left.
func (n *tenant) requireAllListed(out plane.Output, err error) {
	n.t.Helper()
	require.NoError(n.t, err)
	require.Empty(n.t, n.kubectl("get", "clusters,machines,awsclusters,awsmachines", "-o", "name"))
	logged, err := suite.CLI(n.t, management, "audit", "-n", n.name, suite.WriteFile(n.t, string(guardPod.Stdout()))).Run()
	require.NoError(n.t, err)
	left := n.inCloud()
	require.Len(n.t, slices.DeleteFunc(slices.Clone(left), func(id string) bool { return !strings.HasPrefix(id, "i-") }), 2)
	require.Greater(n.t, len(left), 10)
	for _, id := range left {
		require.Contains(n.t, out.Stdout, id)
		require.Contains(n.t, logged.Stdout, id)
	}
}

func TestAPlainDeletionLeavesTheCloudEmpty(t *testing.T) {
	t.Parallel()
	n := running(t, "plain")
	require.Greater(t, len(n.inCloud()), 10)
	n.deleteCluster()
	n.requireEmpty()
	records, err := guardPod.Audit()
	require.NoError(t, err)
	for _, r := range records {
		require.False(t, r.Namespace == n.name && r.Decision == policy.Denied, r)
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
	n.deleteCluster()
	suite.AwaitEqual(t, true, held.Load)
	n.requireNothingReleased()

	answer()
	n.await(func() error {
		n.nudge()
		if !strings.Contains(n.kubectl("get", "awscluster", "prod", "-o", "jsonpath={.status.conditions}"), "DependencyViolation") {
			return errors.New("the provider has not come to the VPC")
		}
		return nil
	})
	n.requireNothingReleased()
	n.awaitCause(1, "AWSCluster", "controller-failing", "DependencyViolation")
	n.record("aws-passing-error")

	n.account.set("DeleteVpc", nil)
	n.requireEmpty()
}

func withoutCredentials(t *testing.T, name string) (*tenant, blocker) {
	n := running(t, name)
	n.deleteAnyway("secret", name+"-keys", "-n", "capa-system")
	n.deleteCluster()
	return n, n.awaitCause(2, "AWSMachine", "credentials-gone", "Secret capa-system/"+name+"-keys, which does not exist", "not found")
}

func TestOneRunEndsADeletionWhoseCredentialsAreGone(t *testing.T) {
	t.Parallel()
	n, _ := withoutCredentials(t, "secret-gone")
	n.record("aws-secret-gone")
	n.requireAllListed(n.releaseBlockers())
}

func TestCreatingTheSecretAgainFinishesTheDeletion(t *testing.T) {
	t.Parallel()
	n, b := withoutCredentials(t, "secret-back")
	require.Equal(t, "none", b.Cause.Remedies[0].Risk)
	require.Contains(t, b.Cause.Fix, "Create that Secret again")
	n.apply("credentials.yaml")
	n.requireNothingReleasedOrDone()
	n.requireEmpty()
}

// requireNothingReleasedOrDone is requireNothingReleased for a deletion that may finish meanwhile.
func (n *tenant) requireNothingReleasedOrDone() {
	n.t.Helper()
	out, _ := n.releaseBlockers()
	require.Empty(n.t, out.Stdout)
}

func TestOneRunEndsADeletionWhoseKeyWasRevoked(t *testing.T) {
	t.Parallel()
	n := running(t, "revoked")
	n.account.set("*", revokedKey)
	n.deleteCluster()
	require.Empty(t, n.awaitCause(2, "AWSMachine", "credentials-refused", "AuthFailure").Cause.Releasable, "it has not lasted")
	n.requireNothingReleased()

	// Everything began eleven minutes earlier, and the refusals go on.
	events := &corev1.EventList{}
	require.NoError(t, management.List(ctx, events, client.InNamespace(n.name)))
	for _, event := range events.Items {
		earlier := metav1.NewTime(event.FirstTimestamp.Add(-11 * time.Minute)).UTC().Format(time.RFC3339)
		patch := fmt.Sprintf(`{"firstTimestamp":%q}`, earlier)
		if !strings.Contains(event.Message, "AuthFailure") {
			patch = fmt.Sprintf(`{"firstTimestamp":%q,"lastTimestamp":%[1]q}`, earlier)
		}
		require.NoError(t, management.Patch(ctx, &event, suite.Merge(patch)))
	}
	n.record("aws-key-revoked")
	n.requireAllListed(n.releaseBlockers())
}

func TestTheProviderIsDown(t *testing.T) {
	n := running(t, "provider-down")
	require.NoError(t, capa.Crash())
	restart := sync.OnceValue(capa.Start)
	defer func() { _ = restart() }() // After a failure, the other tests still need it.
	n.deleteCluster()
	n.awaitCause(2, "AWSMachine", "controller-not-ready", "capa-system/capa-controller-manager")
	n.requireNothingReleased()

	longAgo := time.Now().Add(-11 * time.Minute).UTC().Format(metav1.RFC3339Micro)
	n.kubectl("patch", "lease", "controller-leader-elect-capa", "-n", "capa-system", "--type=merge", "-p", `{"spec":{"renewTime":"`+longAgo+`"}}`)
	n.record("aws-provider-down")
	out, err := n.releaseBlockers()
	require.Error(t, err)
	require.Empty(t, out.Stdout)
	require.Regexp(t, `(?s)webhook.*refuses.*kubectl delete \w+webhookconfiguration.*capa-`, out.Stderr)

	require.NoError(t, restart())
	n.requireEmpty()
}
