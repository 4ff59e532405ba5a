package commands

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestAuditReadsTheServicesOwnLog(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.Injecting)
	set := g.MachineSet()
	for range 3 {
		require.NoError(t, suite.As(t, "argo").Patch(ctx, set, suite.Strip, client.FieldOwner("argocd")))
	}
	hostile := strings.NewReplacer(`"argo"`, `"evil\u001b[2J\u009b\u202e\n"`).Replace(strings.SplitAfter(string(g.Pods[0].Stdout()), "\n")[1])
	log := g.Pods[0].Stderr() + string(g.Pods[0].Stdout()) + hostile + hostile[:100]

	for _, args := range [][]string{{"--since=1h"}, {"--since=7d", "-o", "json"}, {"--records", "-n", g.Name}} {
		cmd := suite.CLI(t, suite.Shared, append([]string{"audit"}, args...)...)
		cmd.Stdin = log
		out, err := cmd.Run()
		require.NoError(t, err)
		require.Equal(t, "4 of 5 audit records matched; 1 lines could not be read\n", out.Stderr)
		require.Contains(t, out.Stdout, "evil")
		require.NotRegexp(t, "[\x1b\u009b\u202e]", out.Stdout)
	}
	out, err := suite.CLI(t, suite.Shared, "audit", "--user=argo", suite.WriteFile(t, log), suite.WriteFile(t, log)).Run()
	require.NoError(t, err)
	require.Regexp(t, `\n6 +argo +argocd +restored +machinesets +`+g.Name+"/"+set.GetName()+" +"+suite.Finalizer+` +\S+ *\n$`, out.Stdout)
}

func TestAuditSaysWhoWhenAndWhy(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill, suite.Injecting)
	for range 3 {
		require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, g.Terminating("acme.test/vm"), suite.Strip))
	}
	set := g.MachineSet()
	require.NoError(t, suite.Shared.Terminate(set))
	require.Error(t, suite.As(t, "dev").Patch(ctx, set, suite.Strip))
	for name, reason := range map[string]string{set.GetName(): "account closed", g.Terminating().GetName(): "region gone"} {
		_, err := g.Run("release", "ms/"+name, "--reason", reason)
		require.NoError(t, err)
	}
	lines := slices.Collect(strings.Lines(string(g.Pods[0].Stdout())))
	slices.Reverse(lines)
	log := suite.WriteFile(t, strings.Join(lines, ""))
	audit := func(args ...string) plane.Output {
		out, err := suite.CLI(t, suite.Shared, append([]string{"audit", log}, args...)...).Run()
		require.NoError(t, err)
		return out
	}

	table := audit().Stdout
	require.Regexp(t, `^COUNT.*\n(1 +admin .*(account closed|region gone)\n){2}1 +dev .*\n6 +`+plane.Manager+` .* released +machinesets .*\n$`, table)
	require.Regexp(t, `^TIME.*\n.* injected .*\n.* dev +denied +terminating .*\n.* admin +released +stated-reason .*account closed *\n$`, audit("--name", set.GetName()).Stdout)
	require.Equal(t, 4, strings.Count(audit("-o", "json").Stdout, `"count"`), "JSON is grouped as ever")
	require.Equal(t, table, audit("--resource=MachineSet.cluster.x-k8s.io", "--until=0s").Stdout)
	require.Empty(t, audit("--resource=machines").Stdout+audit("--until=1h").Stdout)
	require.Contains(t, audit(suite.WriteFile(t, "just text\n")).Stderr, "is not empty, but no audit record")
	require.NotContains(t, audit(suite.WriteFile(t, "")).Stderr, "warning")
}

func TestCtrlCEndsAuditAtOnce(t *testing.T) {
	t.Parallel()
	line, err := os.ReadFile(filepath.Join(plane.Root(), "pkg/audit/testdata/record.log"))
	require.NoError(t, err)
	cmd, until, terminal := suite.OnTerminal(t, "audit", "--records", "--dry-runs", suite.WriteFile(t, string(line)), "/dev/zero")
	until("requestUID")
	_, _ = terminal.WriteString("\x03")
	until("interrupted in")
	require.Error(t, cmd.Wait())
}

// The proxy plays the kubelet here. test/node has the real one.
func TestOnATerminalAuditReadsThePods(t *testing.T) {
	t.Parallel()
	g, proxy, deployment := suite.Install(t, suite.NoBackfill), suite.NewProxy(t), &appsv1.Deployment{}
	require.NoError(t, suite.As(t, "before").Patch(ctx, g.MachineSet(suite.Finalizer), suite.Strip))
	g.Restart()
	require.NoError(t, suite.As(t, "after").Patch(ctx, g.MachineSet(suite.Finalizer), suite.Strip))

	require.NoError(t, suite.Shared.Get(ctx, g.Key(), deployment))
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Namespace, pod.Name = g.Name, "guard-0"
	require.NoError(t, suite.Shared.Create(ctx, pod))
	require.NoError(t, suite.Shared.Status().Patch(ctx, pod, suite.Merge(
		`{"status":{"containerStatuses":[{"name":"webhook","state":{"running":{}},"lastState":{"terminated":{"exitCode":1}}}]}}`)))
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/guard-0/log"):
			forward.ServeHTTP(w, r)
		case r.URL.Query().Has("previous"):
			_, _ = fmt.Fprintf(w, "2026-01-02T03:04:05.000000001Z %s", g.Pods[0].Stdout())
		default:
			_, _ = fmt.Fprintf(w, "2026-02-02T03:04:05.000000001Z %s", g.Pods[1].Stdout())
		}
	})
	cmd, until, _ := suite.OnTerminal(t, "audit", "--installation="+g.Name, suite.KubeconfigOf(t, proxy.Config))
	require.Regexp(t, `(?s)guard-0 reaches back to 2026-01-02T03:04:05Z.* after .* before `, until("2 of 2 audit records"))
	require.NoError(t, cmd.Wait())
}
