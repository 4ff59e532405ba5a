//go:build upgrade

package upgrade

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const myRule = "rules: {mine: {group: cluster.x-k8s.io, resource: machinesets, finalizers: [" + added + "],\n" +
	"handover: {annotation: " + plane.MoveAnnotation + ", requires: {verb: delete, group: cluster.x-k8s.io, resource: clusters}}}}"

// namedOnly leaves out the rule for every other finalizer, which would answer for the added one too.
const namedOnly = "rules: {cluster-api: {enabled: false}}"

// withCertManager installs by Helm 4, which applies server-side, and waits until the injector co-owns every entry.
func withCertManager(t *testing.T, values ...string) *suite.Guard {
	g := suite.Prepare(t, suite.Shared)
	g.HelmProgram = suite.Helms(t)["Helm 4"]
	g.Install(append([]string{suite.WithCertManager}, values...)...)
	g.AwaitTrust()
	return g
}

func TestARuleThatLeavesTheValuesStaysDormant(t *testing.T) {
	t.Parallel()
	g := withCertManager(t, myRule, namedOnly)
	set := g.MachineSet(ours, added)
	require.ErrorContains(t, suite.Shared.Patch(ctx, set, without(set, added)), "mine.guard")

	g.Upgrade(suite.WithCertManager, namedOnly)
	require.Contains(t, g.Entries(), "mine.guard.topology-guard.io")
	require.NoError(t, suite.Shared.Patch(ctx, set, without(set, added)))

	g.Upgrade(suite.WithCertManager, namedOnly, "{rules: {machinesets: null, machinedeployments: null}, expectations: {enabled: false}}")
	require.NoError(t, suite.Shared.Patch(ctx, set, suite.Strip))
	_, err := g.Helm("rollback", "1")
	require.NoError(t, err)
}

func TestARollbackToARevisionThatNeverHadAnEntry(t *testing.T) {
	t.Parallel()
	upgraded := func(t *testing.T) (*suite.Guard, client.Object) {
		t.Parallel()
		g := withCertManager(t, namedOnly)
		g.Start()
		g.Upgrade(suite.WithCertManager, namedOnly, myRule)
		g.AwaitTrust()
		return g, g.MachineSet(ours, added)
	}
	rolledBack := func(t *testing.T, g *suite.Guard, set client.Object) {
		g.AwaitTrust()
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Strip))
		require.Equal(t, []string{ours}, set.GetFinalizers())
		_, err := g.Doctor()
		require.NoError(t, err)
		g.Upgrade(suite.WithCertManager, "mode: audit")
	}
	t.Run("works client-side", func(t *testing.T) {
		g, set := upgraded(t)
		_, err := g.Helm("rollback", "--server-side=false")
		require.NoError(t, err)
		rolledBack(t, g, set)
	})
	t.Run("fails server-side, and doctor's fix finishes it", func(t *testing.T) {
		g, set := upgraded(t)
		_, err := g.Helm("rollback")
		require.ErrorContains(t, err, "sideEffects: Required value")
		fix := g.FixFor("webhook-entries failed .*mine.guard.topology-guard.io is not in the config")
		require.Contains(t, fix, "--server-side=false")
		g.Follow(fix)
		rolledBack(t, g, set)
	})
}

func TestTheOffSwitch(t *testing.T) {
	t.Parallel()
	g := withCertManager(t)
	g.Upgrade(suite.WithCertManager, suite.Injecting)
	pod, set := g.Start(), g.MachineSet()
	_, err := suite.Shared.Kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", g.Name)
	require.NoError(t, err)
	require.NoError(t, suite.Shared.AwaitWebhooks())

	require.NoError(t, suite.Shared.Patch(ctx, set, suite.Strip))
	suite.AwaitEqual(t, true, func() bool { return len(g.Stored(set)) > 0 || strings.Contains(pod.Stderr(), "has been deleted") })
	require.Empty(t, g.Stored(set), "backfill is off too")
	require.Equal(t, 1, g.Metric(suite.Objects, `state="missing"`))

	g.Upgrade(suite.WithCertManager, suite.Injecting)
	g.AwaitFinalizer(set)
	require.Zero(t, g.Metric("topology_guard_errors_total"))
}

func TestBackfillWaitsWhileItsConfigIsOutOfDate(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.Injecting)
	g.Upgrade(suite.Injecting, "rules: {machinesets: {selector: {matchLabels: {narrower: 'true'}}}}")
	set := g.MachineSet()
	suite.AwaitEqual(t, true, func() bool { return len(g.Stored(set)) > 0 || strings.Contains(g.Pods[0].Stderr(), "another config") })
	require.Empty(t, g.Stored(set))
}
