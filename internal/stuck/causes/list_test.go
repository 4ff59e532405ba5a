package causes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/world"
)

// screen is how many lines the answer for one cause may take.
const screen = 24

// example is a state of the Cluster prod, which has one worker and nothing terminating to begin with.
type example struct {
	name    string
	arrange func(*world.World)
	// blockers has each blocker and its reason, and says is a pattern for what why must print.
	blockers, says string
}

func try(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			w := world.New(t, 1)
			e.arrange(w)
			round := world.FirstRound(t, w.Snapshot(), world.ByDefault)
			text, blockers := world.Answer(round)
			require.Equal(t, e.blockers, world.Blockers(round), text)
			require.Regexp(t, e.says, text)
			require.LessOrEqual(t, strings.Count(text, "\n"), screen)
			if strings.Contains(text, world.Quota) {
				require.NotContains(t, text, "reports no failure")
			}
			for _, b := range blockers {
				world.RequireHonestRisks(t, b.Cause)
			}
			require.Contains(t, world.Scanned(t, w.Snapshot()), round.Tree.Blockers()[0].Arg())
		})
	}
}

func TestEachCauseHasAnExample(t *testing.T) {
	all := slices.Concat(pauseCases, kubernetesCases, guardCases, ownersCases, childrenCases, topologyCases, needsCases, nodeCases, hookCases, controllerCases, failureCases, hostingCases, webhookCases, strangerCases)
	for _, def := range causes.List {
		has := func(e example) bool { return strings.HasSuffix(e.blockers, " "+string(def.Reason)) }
		require.True(t, slices.ContainsFunc(all, has), def.Reason)
	}
}
