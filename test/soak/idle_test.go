//go:build soak

package soak

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/suite"
)

// This sends writes after a replica has seen its connections idle for 90 seconds, and before the API server
// has. That takes too long for make test.
func TestNoCallIsLostToTheIdleTimeout(t *testing.T) {
	t.Parallel()
	r := suite.NewRace(t)
	r.WhileBusy(func() {
		require.Empty(t, r.Send())
		r.Pods[0].SetLag(suite.Lag)
		require.Empty(t, r.Send())
	})
	time.Sleep(90*time.Second - suite.Lag/2) // The fault itself.
	require.Equal(t, 2, r.Pods[0].Connections())
	r.Pods[0].SetLag(0)
	require.Empty(t, r.Send())
}
