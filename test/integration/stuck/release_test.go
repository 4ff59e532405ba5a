package stuck

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func left(t *testing.T, g *suite.Guard, kinds string) string {
	t.Helper()
	out, err := suite.Shared.Kubectl("get", kinds, "-n", g.Name, "-o", "jsonpath={.items[*].metadata.name}")
	require.NoError(t, err)
	return out.Stdout
}

func TestReleasingSeveral(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	g.Add("Cluster", "prod", cluster)
	for _, name := range []string{"a", "b", "c", "d"} {
		g.Add("AcmeMachine", name, going+vm)
	}
	g.Add("AcmeMachine", "labelled", going+vm+"label=picked")
	live := g.Add("AcmeMachine", "live", vm+"label=picked")
	release := func(args ...string) (string, string, error) {
		return run(t, g, append([]string{"release", "--finalizer=acme.test/vm", "--reason=test"}, args...)...)
	}

	_, plan, err := release("acmemachines", "--all")
	require.ErrorContains(t, err, "pass --yes")
	require.Regexp(t, `AcmeMachine/a +acme.test/vm +acme://a +terminating`, plan)
	_, _, err = release("acmemachine", "a", "b", "--dry-run")
	require.NoError(t, err)
	require.Equal(t, "a b c d labelled live", left(t, g, "acmemachines"))

	out, _, err := release("acmemachines", "-l", "picked", "-A", "--yes")
	require.NoError(t, err)
	require.Contains(t, out, "Delete them by hand:\n  acme://labelled  (machine)\n")
	require.Contains(t, out, "Detach a machine's data volumes first")

	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/a") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	})
	out, _, err = release("acmemachine/a", "acmemachine/b", "--yes", suite.KubeconfigOf(t, proxy.Config))
	require.ErrorContains(t, err, "AcmeMachine/a")
	require.Contains(t, out, "acme://b", "one failure does not stop the rest")
	_, _, err = release("acmemachine/a", "acmemachine/b", "--yes")
	require.NoError(t, err, "it can be repeated")

	_, _, err = release("acmemachines", "--all", "--yes")
	require.NoError(t, err)
	require.Equal(t, "live", left(t, g, "acmemachines"))
	require.NotEmpty(t, g.Stored(live))
}

func onTerminal(t *testing.T, g *suite.Guard, args ...string) (*exec.Cmd, func(text string) string, *os.File) {
	return suite.OnTerminal(t, append(args, "-n", g.Name, "--config", suite.WriteFile(t, "{}"))...)
}

func TestBlockersAsksAgainForWhatItHasNotShown(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]string{"a no": "n\n", "Ctrl-C": "\x03"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := bare(t)
			g.Add("Cluster", "prod", going+cluster)
			g.Add("Machine", "m", going+machine)
			g.Add("AcmeMachine", "m", going+vm)
			cmd, until, terminal := onTerminal(t, g, "release", "cluster/prod", "--blockers", "--reason=test", "--stuck-after=0s", "--settle=1s")
			require.Contains(t, until("[y/N]"), "AcmeMachine/m")
			_, _ = terminal.WriteString("y\n")
			require.Regexp(t, `(?s)1 blocker to try again. Watching for 1s.* Machine/m`, until("[y/N]"))
			_, _ = terminal.WriteString(refusal)
			until("by hand:\r\n  acme://m")
			require.Error(t, cmd.Wait())
			require.Equal(t, "prod m", left(t, g, "clusters,machines,acmemachines"))

			_, _, err := run(t, g, "release", "cluster/prod", "--blockers", "--reason=test", "--stuck-after=0s", "--settle=0s", "--yes")
			require.NoError(t, err)
			require.Empty(t, left(t, g, "clusters,machines"))
		})
	}
}

func TestBlockersSparesWhatHasChangedWhileTheUserThought(t *testing.T) {
	t.Parallel()
	g := bare(t)
	g.Add("Cluster", "prod", cluster)
	g.Add("AcmeCluster", "prod", "")
	obj := g.Add("AcmeMachine", "m", going+vm, plane.NoCredentials)
	cmd, until, terminal := onTerminal(t, g, "release", "acmemachine/m", "--blockers", "--reason=test", "--settle=0s")
	until("[y/N]")
	paste(t, "kubectl create secret generic prod-credentials -n "+g.Name)
	_, _ = terminal.WriteString("y\n")
	until("nothing that is left may be released")
	require.Error(t, cmd.Wait())
	require.NotEmpty(t, g.Stored(obj))
}

func TestCtrlCDuringTheWatchChangesNoFinalizer(t *testing.T) {
	t.Parallel()
	g := bare(t)
	withoutCredentials(g, 2)
	cmd, until, terminal := onTerminal(t, g, "release", "cluster/prod", "--blockers", "--reason=test")
	require.Contains(t, until("[y/N]"), "Watch for 10m0s")
	_, _ = terminal.WriteString("y\n")
	until("Watching for 10m0s more")
	_, _ = terminal.WriteString("\x03")
	require.Error(t, cmd.Wait())
	require.Equal(t, "m0 m1", left(t, g, "acmemachines"))
}

func TestAFlagIsNoValue(t *testing.T) {
	t.Parallel()
	g := bare(t)
	g.Add("AcmeMachine", "m", going+vm)
	for _, args := range [][]string{
		{"release", "acmemachine/m", "--finalizer=*", "--reason", "--dry-run"},
		{"release", "acmemachine/m", "--reason=test", "--finalizer", "--dry-run=server"},
		{"release", "acmemachine/m", "--finalizer=*", "--reason", "-y"},
		{"cleanup", "--backup", "--dry-run"},
		{"why", "acmemachine/m", "--save", "-ojson"},
	} {
		_, _, err := run(t, g, args...)
		require.ErrorContains(t, err, "has no value, as "+args[len(args)-1]+" is a flag")
	}
	require.Equal(t, "m", left(t, g, "acmemachines"))
	_, _, err := run(t, g, "release", "acmemachine/m", "--finalizer=*", "--reason", "-no longer needed")
	require.NoError(t, err)
}

func TestAReleaseByNameOfAnOwner(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	g.Add("Cluster", "prod", cluster)
	g.Add("Machine", "m", going+machine)
	g.Add("AcmeMachine", "m", vm+"owner=Machine/m")
	release := []string{"release", "machine/m", "--finalizer=*", "--reason=test"}
	_, plan, err := run(t, g, release...)
	require.ErrorContains(t, err, "pass --yes")
	require.Regexp(t, `(?s)acme://m.*garbage collector then deletes.*AcmeMachine/m`, plan)

	answer(proxy, "/acmemachines", http.StatusForbidden)
	_, plan, err = run(t, g, append(release, suite.KubeconfigOf(t, proxy.Config))...)
	require.ErrorContains(t, err, "pass --yes")
	require.Contains(t, plan, "what Machine/m owns could not be read")
	require.Equal(t, "m", left(t, g, "machines"))

	g.Add("Machine", "alone", going+machine)
	_, err = suite.Shared.Kubectl("patch", "machine/alone", "-n", g.Name, "--type=merge", "-p", `{"spec":{"providerID":"acme://alone"}}`)
	require.NoError(t, err)
	out, _, err := run(t, g, "release", "machine/alone", "--finalizer=*", "--reason=test")
	require.NoError(t, err)
	require.Regexp(t, "may be gone too.*\n  acme://alone", out)
	require.NotContains(t, out, "Delete them by hand")
}
