package stuck

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// withoutCredentials adds a live Cluster, and that many terminating machines for which there is proof.
func withoutCredentials(g *suite.Guard, machines int) {
	g.Add("Cluster", "prod", cluster)
	g.Add("AcmeCluster", "prod", "owner=Cluster/prod")
	for i := range machines {
		g.Add("AcmeMachine", fmt.Sprint("m", i), going+vm, plane.NoCredentials)
	}
}

var giveUp = []string{"release", "cluster/prod", "--blockers", "--yes", "--reason=test", "--settle=1s"}

// isWrite reports whether the request is a release.
func isWrite(r *http.Request) bool { return patches(r, `"finalizers"`) }

func isRetry(r *http.Request) bool { return patches(r, "topology-guard.io/retry") }

func patches(r *http.Request, field string) bool {
	if r.Method != http.MethodPatch || r.URL.Query().Has("dryRun") {
		return false
	}
	body, _ := io.ReadAll(r.Body) // The API server refuses what is cut.
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(field))
}

func TestThePlanSaysFirstThatTheRootIsLiveAndWhatIsCollected(t *testing.T) {
	t.Parallel()
	g := bare(t)
	withoutCredentials(g, 1)
	g.Add("IPAddressClaim", "address", "owner=AcmeMachine/m0")
	_, plan, err := run(t, g, "release", "cluster/prod", "--blockers", "--reason=test", "--settle=0s")
	require.ErrorContains(t, err, "pass --yes")
	require.Regexp(t, `(?s)^Cluster/prod is LIVE, and stays.*AcmeMachine/m0.*garbage collector then deletes.*IPAddressClaim/address`, plan)
	require.Equal(t, "m0", left(t, g, "acmemachines"))
}

func TestWhatIsPausedJustBeforeTheWriteIsLeft(t *testing.T) {
	t.Parallel()
	isLastCheck := func(r *http.Request) bool {
		return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/acmemachines/m0")
	}
	for name, tc := range map[string]struct {
		before func(*http.Request) bool
		pause  string
	}{
		"the object":  {isWrite, "annotate acmemachine/m0 cluster.x-k8s.io/paused="},
		"its Cluster": {isLastCheck, `patch cluster/prod --type=merge -p {"spec":{"paused":true}}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, proxy := bare(t), suite.NewProxy(t)
			withoutCredentials(g, 1)
			var once sync.Once
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				if tc.before(r) {
					once.Do(func() { _, _ = suite.Shared.Kubectl(append(strings.Fields(tc.pause), "-n", g.Name)...) })
				}
				forward.ServeHTTP(w, r)
			})
			out, notes, err := run(t, g, append(giveUp, suite.KubeconfigOf(t, proxy.Config))...)
			require.ErrorContains(t, err, "nothing that is left may be released")
			require.Contains(t, notes, "it has changed since it was judged")
			require.NotContains(t, out, "by hand")
			require.Equal(t, "m0", left(t, g, "acmemachines"))
		})
	}
}

func TestNoOwnerIsReleasedWhileMachinesCannotBeRead(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError} {
		g, proxy := bare(t), suite.NewProxy(t)
		g.Add("Cluster", "prod", going+cluster)
		g.Add("MachineSet", "set", going+"finalizer=cluster.x-k8s.io/machineset owner=Cluster/prod")
		g.Add("Machine", "m", going+machine+"owner=MachineSet/set")
		answer(proxy, "/machines", status)
		_, _, err := run(t, g, append(giveUp, "--stuck-after=0s", suite.KubeconfigOf(t, proxy.Config))...)
		require.ErrorContains(t, err, "this was not read: machines.cluster.x-k8s.io")
		require.Equal(t, "prod set m", left(t, g, "clusters,machinesets,machines"))
	}
}

// A run is cut at its third write, which is stored.
func TestARunThatIsCutLosesNoOrphan(t *testing.T) {
	t.Parallel()
	// A child inherits an ignored SIGHUP, as under nohup, but not one that is handled.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	t.Cleanup(func() { signal.Stop(hangups) })
	for name, cut := range map[string]syscall.Signal{"SIGHUP": syscall.SIGHUP, "SIGKILL": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, proxy := suite.Install(t), suite.NewProxy(t)
			withoutCredentials(g, 10)
			spec := suite.CLI(t, suite.Shared, append(giveUp, "-n", g.Name, "--installation="+g.Name, suite.KubeconfigOf(t, proxy.Config))...)
			cmd, started := exec.Command(spec.Program, spec.Args...), make(chan struct{})
			var out strings.Builder
			cmd.Env, cmd.Stdout = spec.Env, &out
			var writes atomic.Int32
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				releases := isWrite(r)
				forward.ServeHTTP(w, r)
				if <-started; releases && writes.Add(1) == 3 {
					_ = cmd.Process.Signal(cut)
				}
			})
			require.NoError(t, cmd.Start())
			close(started)
			require.Error(t, cmd.Wait())

			logged, err := suite.CLI(t, suite.Shared, "audit", suite.WriteFile(t, string(g.Pods[0].Stdout()))).Run()
			require.NoError(t, err)
			stay := strings.Fields(left(t, g, "acmemachines"))
			require.NotEmpty(t, stay)
			require.LessOrEqual(t, len(stay), 7)
			for i := range 10 - len(stay) {
				require.Contains(t, out.String(), fmt.Sprintf("acme://m%d\n", i))
				require.Contains(t, logged.Stdout, fmt.Sprintf("  acme://m%d\n", i))
			}
		})
	}
}

func TestAWriteWhoseReplyIsLost(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	withoutCredentials(g, 2)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !isWrite(r) {
			forward.ServeHTTP(w, r)
			return
		}
		if strings.HasSuffix(r.URL.Path, "/m0") {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	out, _, err := run(t, g, append(giveUp, "-o", "json", suite.KubeconfigOf(t, proxy.Config))...)
	require.ErrorContains(t, err, "AcmeMachine/m1: no clear reply came")
	var report struct{ DeleteByHand, CheckByHand []string }
	require.NoError(t, json.Unmarshal([]byte(out), &report), out)
	require.Equal(t, []string{"acme://m0"}, report.DeleteByHand)
	require.Equal(t, []string{"acme://m1"}, report.CheckByHand)
}

func TestTheAuditLogHasTheIDThatOnlyAnOwnerHolds(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	g.Add("AcmeMachine", "m", going+vm)
	g.Add("AcmeServer", "vm", going+vm+"owner=AcmeMachine/m") // It has no ID of its own.
	out, err := g.Run("release", "acmeserver/vm", "--finalizer=*", "--reason=test")
	require.NoError(t, err)
	require.Contains(t, out.Stdout, "leaves behind: acme://m\n")
	history, err := suite.CLI(t, suite.Shared, "audit", "--name=vm", suite.WriteFile(t, string(g.Pods[0].Stdout()))).Run()
	require.NoError(t, err)
	require.Regexp(t, `released.* test +acme://m\n`, history.Stdout)
}

// The first write takes the provider's finalizer, and so orphans the machine. The second, for a stranger's, meets a conflict.
func TestAnOrphanStaysListedWhenALaterWriteIsNotMade(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	g.Add("Cluster", "prod", cluster)
	g.Add("AcmeMachine", "m", going+"finalizer=acmemachine.infrastructure.cluster.x-k8s.io finalizer=backup.test/keep")
	var writes atomic.Int32
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if isWrite(r) && writes.Add(1) == 2 {
			_, _ = suite.Shared.Kubectl("label", "acmemachine/m", "changed=", "-n", g.Name)
		}
		forward.ServeHTTP(w, r)
	})
	out, _, err := run(t, g, append(giveUp, "--stuck-after=0s", suite.KubeconfigOf(t, proxy.Config))...)
	require.NoError(t, err)
	require.EqualValues(t, 3, writes.Load())
	require.NotContains(t, out, "after all")
	require.Regexp(t, `(?s)by hand:\n  acme://m .*does not know this provider`, out)
}

func TestAGroupThatDoesNotAnswerWasNotRead(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	withoutCredentials(g, 1)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Path == "/apis/autoscaler.test/v1beta2" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.URL.Path == "/api" || r.URL.Path == "/apis" { // Each group is then asked by itself.
			r.Header.Set("Accept", "application/json")
		}
		forward.ServeHTTP(w, r)
	})
	_, notes, err := run(t, g, append(giveUp, "--stuck-after=0s", suite.KubeconfigOf(t, proxy.Config))...)
	require.Error(t, err)
	require.Contains(t, notes, "*.autoscaler.test, where it may have children, could not be read")
	require.Contains(t, notes, "went without *.autoscaler.test")
	require.Equal(t, "m0", left(t, g, "acmemachines"))
}

func TestAllBlockersAreAskedBeforeAnyIsReleased(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	withoutCredentials(g, 20)
	var retries, early atomic.Int32
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if isRetry(r) {
			retries.Add(1)
		} else if isWrite(r) && retries.Load() < 40 {
			early.Add(1)
		}
		forward.ServeHTTP(w, r)
	})
	out, notes, err := run(t, g, append(giveUp, "--dry-run", suite.KubeconfigOf(t, proxy.Config))...)
	require.NoError(t, err)
	require.Contains(t, notes, "a real run first watches 20 blockers")
	require.Contains(t, out, "acme://m19")
	require.Zero(t, retries.Load())

	_, _, err = run(t, g, append(giveUp, suite.KubeconfigOf(t, proxy.Config))...)
	require.NoError(t, err)
	require.EqualValues(t, 40, retries.Load(), "the first and the last of each")
	require.Zero(t, early.Load())
	require.Empty(t, left(t, g, "acmemachines"))
}

func TestARetryThatIsRefusedProvesNothing(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	withoutCredentials(g, 1)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if isRetry(r) {
			w.WriteHeader(http.StatusForbidden)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	_, notes, err := run(t, g, append(giveUp, suite.KubeconfigOf(t, proxy.Config))...)
	require.ErrorContains(t, err, "nothing that is left may be released")
	require.Contains(t, notes, "leaving AcmeMachine/m0, as the retry was not made, and so proves nothing")
	require.Equal(t, "m0", left(t, g, "acmemachines"))
}
