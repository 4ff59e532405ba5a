package service

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const (
	linesLost    = "topology_guard_audit_lines_lost_total"
	linesWaiting = "topology_guard_audit_lines_waiting"
)

// piped starts a replica whose standard output is a real pipe, as in a container.
func piped(t *testing.T, stderrToo bool) (g *suite.Guard, reader *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	g = suite.InstallOn(t, suite.Shared, suite.NoBackfill)
	if g.Streams.Stdout = writer; stderrToo {
		g.Streams.Stderr = writer
	}
	g.Start()
	require.NoError(t, writer.Close())
	return g, reader
}

// release makes numbered audit lines of about that size.
func release(t *testing.T, g *suite.Guard, from, to, size int) {
	set := g.MachineSet(suite.Finalizer)
	for i := from; i < to; i++ {
		patch := fmt.Sprintf(`{"metadata":{"finalizers":null,"annotations":{"topology-guard.io/release":"%d %s"}}}`, i, strings.Repeat("x", size))
		require.NoError(t, suite.Shared.Patch(ctx, set.DeepCopy(), suite.Merge(patch), client.DryRunAll))
	}
}

func awaitProbe(t *testing.T, g *suite.Guard, path string, passes bool) {
	t.Helper()
	suite.AwaitEqual(t, passes, func() bool {
		_, err := plane.Get(http.DefaultClient, g.Pods[0].Health+path)
		return err == nil
	})
}

func TestNobodyReadsStandardOutput(t *testing.T) {
	t.Parallel()
	const lines = 60
	g, reader := piped(t, false)
	release(t, g, 0, lines, 100<<10)
	awaitProbe(t, g, "/readyz", false)
	awaitProbe(t, g, "/healthz", true)
	require.Zero(t, g.Metric("topology_guard_ready"))
	lost := g.Metric(linesLost)
	require.Positive(t, lost)
	require.Equal(t, lines, lost+g.Metric(linesWaiting))
	require.Equal(t, lost, g.Metric("topology_guard_errors_total", `component="audit"`))
	g.RequireRestores() // Admission goes on.

	read := make(chan []byte)
	go func() { log, _ := io.ReadAll(reader); read <- log }()
	awaitProbe(t, g, "/readyz", true)
	require.NoError(t, g.Pods[0].Terminate())
	records, err := plane.ReadAudit(<-read)
	require.NoError(t, err)
	require.Len(t, records, lines-lost+1)
	for i, r := range records[:lines-lost] {
		require.Equal(t, fmt.Sprint(i), strings.Fields(r.Note)[0])
	}
	out, err := suite.CLI(t, suite.Shared, "audit", "--dry-runs", suite.WriteFile(t, g.Pods[0].Stderr())).Run()
	require.NoError(t, err)
	require.Contains(t, out.Stderr, fmt.Sprintf("%d of %[1]d audit records matched; 0 lines", lost), "the rest are on standard error")
}

func TestShutdownEndsThoughNobodyReadsEitherStream(t *testing.T) {
	t.Parallel()
	g, _ := piped(t, true)
	release(t, g, 0, 60, 100<<10)
	require.Positive(t, g.Metric(linesLost))
	g.Pods[0].Signal(syscall.SIGTERM)
	suite.AwaitEqual(t, true, g.Pods[0].Ended)
	require.ErrorContains(t, g.Pods[0].Wait(), "exit status 1")
}

func TestStandardOutputIsClosed(t *testing.T) {
	t.Parallel()
	g, reader := piped(t, false)
	require.NoError(t, reader.Close())
	g.RequireRestores()
	g.AwaitMetric(1, linesLost)
	awaitProbe(t, g, "/healthz", false)
	suite.AwaitEqual(t, true, func() bool { return strings.Contains(g.Pods[0].Stderr(), "broken pipe") })
}

func TestTheRightIsRevokedBeforeTheWitnessAsks(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared, suite.NoBackfill), suite.NewProxy(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/subjectaccessreviews") {
			_, _ = suite.Shared.Kubectl("delete", "rolebinding", "oncall", "-n", g.Name)
		}
		forward.ServeHTTP(w, r)
	})
	g.StartVia(proxy.Config)
	set := g.Terminating()
	require.NoError(t, suite.As(t, "oncall").Patch(ctx, set, suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/release":"why"},"finalizers":null}}`)))
	suite.AwaitEqual(t, "released right-unconfirmed", func() string { return strings.Join(g.Decisions(set), ",") })
	require.Equal(t, "why", g.Audit()[0].Note)
}
