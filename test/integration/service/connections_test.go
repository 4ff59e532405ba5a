package service

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/suite"
)

// raceTheShutdown sends writes just as a replica's shutdown delay has ended, with another replica ready.
func raceTheShutdown(t *testing.T, busy bool) (faults []string) {
	t.Parallel()
	r := suite.NewRace(t)
	old := r.Pods[0]
	if busy {
		r.WhileBusy(func() { require.Empty(t, r.Send()) })
		require.Equal(t, 2, old.Connections())
	} else {
		require.Empty(t, r.Send())
	}
	r.Start()
	old.SetLag(suite.Lag)
	old.Delete()
	suite.AwaitEqual(t, true, func() bool {
		return old.Ended() || busy && strings.Contains(old.Stderr(), "Shutting down webhook server")
	})
	require.Equal(t, busy, !old.Ended())

	faults = r.Send()
	suite.AwaitEqual(t, true, old.Ended)
	require.NoError(t, old.Wait())
	require.NotContains(t, old.Stderr(), "Closing the connections")
	return faults
}

func TestNoCallIsLostToAShutdown(t *testing.T) {
	t.Parallel()
	t.Run("of a quiet replica", func(t *testing.T) { require.Empty(t, raceTheShutdown(t, false)) })
	t.Run("of a busy replica", func(t *testing.T) { require.Empty(t, raceTheShutdown(t, true)) })
}

// This shows that the race can be lost, and so that the test above can fail.
func TestCallsAreLostToAReplicaThatClosesItsConnections(t *testing.T) {
	t.Parallel()
	r := suite.NewRace(t)
	old := r.Pods[0]
	r.WhileBusy(func() { require.Empty(t, r.Send()) })
	r.Start()
	old.SetLag(suite.Lag)
	old.Crash()
	require.Equal(t, suite.BothFaults, r.Send())
}
