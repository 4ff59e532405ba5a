package upgrade

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestInstallUpgradeRollbackUninstall(t *testing.T) {
	t.Parallel()
	g := suite.InstallOn(t, suite.Shared)
	s := suite.StartStream(g) // The entries come before the first pod, as in a real install.
	s.AwaitOutage()
	pods := []*plane.Pod{g.Start()}
	s.Await()

	probe := g.MachineSet(suite.Finalizer, "cluster.x-k8s.io/machineset")
	g.Upgrade("mode: deny", "rules: {machinesets-core: {enabled: true}, machinedeployments: {enabled: false}}")
	s.Await()
	pods = s.Roll(pods...)
	require.ErrorContains(t, suite.Shared.Patch(ctx, probe, suite.Merge(`{"metadata":{"finalizers":["`+suite.Finalizer+`"]}}`)), `rule "machinesets-core"`)

	_, err := g.Helm("rollback")
	require.NoError(t, err)
	s.Await()
	pods = s.Roll(pods...)
	require.NoError(t, suite.Shared.Patch(ctx, probe, suite.Strip))
	require.Equal(t, []string{suite.Finalizer}, probe.GetFinalizers())
	s.Check(suite.Never)

	// Strips are meant to work after an uninstall, so only updates go on through it.
	done := make(chan error, 1)
	go func() { _, err := g.Helm("uninstall"); done <- err }()
	require.NoError(t, pods[0].Terminate())
	suite.AwaitEqual(t, 1, func() int {
		require.NoError(t, suite.Shared.Patch(ctx, probe, suite.Merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, suite.Serial.Add(1)))))
		return len(done)
	})
	require.NoError(t, <-done)
	require.NoError(t, suite.Shared.Patch(ctx, probe, suite.Strip))
	require.Empty(t, probe.GetFinalizers())
}
