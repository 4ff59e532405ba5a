package service

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func dial(t testing.TB, pod *plane.Pod) *tls.Conn {
	t.Helper()
	conn, err := tls.Dial("tcp", strings.TrimPrefix(pod.Webhook, "https://"), pod.TLS())
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(plane.Patience)))
	return conn
}

// daysLeft shakes hands, and so tells which certificate is being served.
func daysLeft(t testing.TB, pod *plane.Pod) int {
	t.Helper()
	conn := dial(t, pod)
	defer func() { _ = conn.Close() }()
	return int(time.Until(conn.ConnectionState().PeerCertificates[0].NotAfter).Round(suite.Day) / suite.Day)
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	pod, s := g.Pods[0], suite.StartStream(g)
	for days := 1; days <= 20; days++ {
		require.NoError(t, plane.Mount(pod.CertDir, suite.Issue(t, time.Duration(days)*suite.Day, g.Host())))
		suite.AwaitEqual(t, days, func() int { return daysLeft(t, pod) }) // Any failed handshake fails the test.
	}
	require.InDelta(t, time.Now().Add(20*suite.Day).Unix(), g.Metric("topology_guard_certificate_expiry_timestamp_seconds"), 600)

	require.NoError(t, plane.Mount(pod.CertDir, map[string][]byte{"tls.crt": []byte("garbage"), "tls.key": nil}))
	suite.AwaitEqual(t, true, func() bool { return strings.Contains(pod.Stderr(), "failed to find any PEM data") })
	require.Equal(t, 20, daysLeft(t, pod))

	require.NoError(t, plane.Mount(pod.CertDir, suite.Issue(t, -time.Hour, g.Host())))
	suite.AwaitEqual(t, true, func() bool {
		require.Equal(t, 20, daysLeft(t, pod))
		return strings.Contains(pod.Stderr(), "Keeping the working certificate")
	})
	s.Await()
	s.Check(suite.Never)
	require.Empty(t, s.FailedStrips)

	// This one runs out while it is in use.
	require.NoError(t, plane.Mount(pod.CertDir, suite.Issue(t, 8*time.Second, g.Host())))
	suite.AwaitEqual(t, true, func() bool {
		body, err := plane.Get(http.DefaultClient, pod.Health+"/readyz")
		return err != nil && strings.Contains(body, "expired")
	})
	require.Contains(t, pod.Stderr(), "serving certificate expired at")
	_, err := plane.Get(http.DefaultClient, pod.Health+"/healthz")
	require.NoError(t, err, "a restart would not help")
	require.NoError(t, plane.Mount(pod.CertDir, suite.Issue(t, suite.Day, g.Host())))
	require.NoError(t, pod.AwaitOK(http.DefaultClient, pod.Health+"/readyz"))
}

// begin sends a request whose body may be shorter than it claims.
func begin(t testing.TB, pod *plane.Pod, line string, length int, body string) *tls.Conn {
	t.Helper()
	conn := dial(t, pod)
	t.Cleanup(func() { _ = conn.Close() })
	_, err := fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: guard\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", line, length, body)
	require.NoError(t, err)
	return conn
}

func answer(t testing.TB, conn *tls.Conn) string {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

func TestBadReviewsGetAnErrorAndDoNoHarm(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	cases := []struct {
		line, body string
		missing    int
		want       string
	}{
		{"POST /mutate/machinesets", "", 0, "400 .*empty"},
		{"POST /mutate/machinesets", `{"request":`, 0, "400 .*malformed"},
		{"POST /observe", strings.Repeat("[", 20000), 0, "400 .*malformed"},
		{"POST /validate/machinesets.any.enforce", `{"kind":"AdmissionReview"}`, 0, "400 .*no request.uid"},
		{"POST /validate/machinesets.any.enforce", "{", 20 << 20, "413 .*20 MiB"},
		{"POST /validate/machinesets.any.enforce", "{", 100, "408 .*within 5s"},
		{"POST /mutate/unknown", "{}", 0, `404 .*does not serve "/mutate/unknown"`},
		{"GET /observe", "", 0, "405 .*POST"},
		{"POST /mutate/machinesets", `{"request":{"uid":"1"}}`, 0, `200 .*"allowed":true`},
		{"POST /validate/machinesets.any.enforce", `{"request":{"uid":"1"}}`, 0, `200 .*"allowed":false`},
	}
	for _, tc := range cases {
		require.Regexp(t, tc.want, answer(t, begin(t, g.Pods[0], tc.line, len(tc.body)+tc.missing, tc.body)))
	}
	require.Equal(t, len(cases), g.Metric("topology_guard_errors_total"))
	require.Empty(t, g.Audit())
	g.RequireRestores()
}

func TestShutdownDrains(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared, "shutdownDelaySeconds: 600"), suite.NewProxy(t)
	delayed := g.Start()
	delayed.Signal(syscall.SIGTERM)
	suite.AwaitEqual(t, true, func() bool { _, err := plane.Get(http.DefaultClient, delayed.Health+"/readyz"); return err != nil })
	g.RequireRestores() // It serves through the delay.
	delayed.Crash()

	// With no delay, a request that is under way still gets its answer and its audit line.
	pod, set := g.StartVia(proxy.Config, "--shutdown-delay=0"), g.Terminating()
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "subjectaccessreviews") {
			pod.Signal(syscall.SIGTERM)
			assert.NoError(t, plane.Await(func() error {
				if !strings.Contains(pod.Stderr(), "Shutting down webhook server") {
					return errors.New("it is still listening")
				}
				return nil
			}))
		}
		forward.ServeHTTP(w, r)
	})
	require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/release":"x"},"finalizers":null}}`)))
	require.NoError(t, pod.Wait())
	require.Equal(t, []string{"released stated-reason"}, g.Decisions(set))
}

func TestServeNamesWhatKeepsItFromStarting(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, plane.WriteFiles(dir, suite.Issue(t, suite.Day, "guard")))
	taken := strings.TrimPrefix(suite.Shared.Config.Host, "https://")
	for flag, want := range map[string]string{
		"--cert-dir=" + t.TempDir():             "tls.crt: no such file",
		"--config=" + dir + "/absent.yaml":      "absent.yaml: no such file",
		"--webhook-bind-address=9443":           "--webhook-bind-address",
		"--webhook-bind-address=" + taken:       "--webhook-bind-address: .*in use",
		"--metrics-bind-address=" + taken:       "--metrics-bind-address: .*in use",
		"--health-probe-bind-address=localhost": "--health-probe-bind-address",
		"--log-level=loud":                      "--log-level",
	} {
		out, err := suite.CLI(t, suite.Shared, "serve", "--cert-dir="+dir, "--webhook-bind-address="+plane.FreeAddress(),
			"--metrics-bind-address="+plane.FreeAddress(), "--health-probe-bind-address="+plane.FreeAddress(),
			"--config="+suite.WriteFile(t, "rules: {}"), flag).Run()
		require.Error(t, err)
		require.Regexp(t, "(?m)^error: .*"+want, out.Stderr)
	}
}
