package service

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/topology-guard/topology-guard/test/suite"
)

// A limit on the size of files cuts a write short as a full disk does, and needs no mount.
func TestTheDiskFillsInMidLine(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill)
	limit := func(size uint64) {
		require.NoError(t, unix.Prlimit(g.Pods[0].PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	limit(25_000)
	release(t, g, 0, 5, 10_000)
	require.Len(t, g.Audit(), 2)
	require.Equal(t, 3, g.Metric(linesWaiting))
	require.Equal(t, 1, g.Metric("topology_guard_errors_total", `component="audit"`))
	awaitProbe(t, g, "/readyz", false)

	limit(unix.RLIM_INFINITY)
	awaitProbe(t, g, "/readyz", true)
	g.AwaitMetric(0, linesWaiting)
	require.Len(t, g.Audit(), 5, "even the line that was cut is whole")
}
