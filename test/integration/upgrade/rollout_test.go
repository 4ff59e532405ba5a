package upgrade

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestAReleaseDuringARolloutIsStillRecorded(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, "releasers: [someone-else]")
	set := g.Terminating()
	g.Upgrade() // The entries now know the right releaser, and the old pod does not.
	require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, set, suite.Strip))
	require.Equal(t, []string{"released config-rollout"}, g.Decisions(set))
	require.Equal(t, []string{suite.Finalizer}, g.Audit()[0].Finalizers)
}
