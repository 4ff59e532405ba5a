//go:build soak

package soak

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/suite"
)

// raceTheIdleTimeout sends writes after a replica has seen its connections idle for 90 seconds, and before the API server
// has. That takes too long for make test.
func raceTheIdleTimeout(t *testing.T, binary string) (faults []string) {
	t.Parallel()
	r := suite.NewRace(t, binary)
	r.WhileBusy(func() {
		require.Empty(t, r.Send())
		r.Pods[0].SetLag(suite.Lag)
		require.Empty(t, r.Send())
	})
	time.Sleep(90*time.Second - suite.Lag/2) // The fault itself.
	require.Equal(t, 2, r.Pods[0].Connections())
	r.Pods[0].SetLag(0)
	return r.Send()
}

func TestNoCallIsLostToTheIdleTimeout(t *testing.T) {
	t.Parallel()
	t.Run("today", func(t *testing.T) { require.Empty(t, raceTheIdleTimeout(t, "")) })
	t.Run("as they are with 0.2.0", func(t *testing.T) {
		require.Equal(t, suite.BothFaults, raceTheIdleTimeout(t, suite.V020.Binary(t)))
	})
}
