package commands

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// Leaked templates are tested against the real Cluster API, in test/e2e.
func TestScan(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared, suite.Injecting), suite.NewProxy(t)
	for name, paused := range map[string]bool{"prod": false, "resting": true} {
		require.NoError(t, suite.Shared.Create(ctx, plane.Object(fmt.Sprintf(
			"{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {namespace: %s, name: %s}, spec: {paused: %t}}", g.Name, name, paused))))
	}
	want := map[string]string{g.MachineSet().GetName(): "missing finalizer-missing", "resting": "at-risk cluster-paused"}
	g.MachineSet(suite.Finalizer)
	stuck := func(cause string, change func(client.Object)) {
		set := plane.Object(plane.WorkerYAML("MachineSet", g.Name, suite.Unique("stuck")))
		set.SetFinalizers([]string{suite.Finalizer})
		set.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "cluster.x-k8s.io/v1beta2", Kind: "MachineDeployment", Name: "md", UID: "md"}})
		change(set)
		require.NoError(t, suite.Shared.Create(ctx, set))
		require.NoError(t, suite.Shared.Terminate(set))
		want[set.GetName()] = "stuck " + cause
	}
	of := func(cluster string) func(client.Object) {
		return func(o client.Object) {
			o.SetLabels(map[string]string{plane.OwnedLabel: "", "cluster.x-k8s.io/cluster-name": cluster})
			require.NoError(t, unstructured.SetNestedField(o.(*unstructured.Unstructured).Object, cluster, "spec", "clusterName"))
		}
	}
	stuck("cluster-paused", of("resting"))
	stuck("cluster-gone", of("absent"))
	stuck("label-missing", func(o client.Object) { o.SetLabels(nil) })
	stuck("no-owner", func(o client.Object) { o.SetOwnerReferences(nil) })
	stuck("owner-gone", func(o client.Object) { o.SetFinalizers([]string{"test.io/backup"}) })
	stuck("controller-absent", func(client.Object) {})

	out, err := g.Run("scan", "--stuck-after=0s", "--chunk-size=2", "-o", "json", suite.KubeconfigOf(t, proxy.Config))
	require.NoError(t, err)
	var report struct{ Items []scan.Finding }
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &report))
	got := map[string]string{}
	for _, finding := range report.Items {
		require.NotEmpty(t, finding.UID)
		got[finding.Name] = fmt.Sprint(finding.Problem, " ", finding.Causes[0].Reason)
	}
	require.Equal(t, want, got)
	require.Regexp(t, `reading \S+: 2 so far`, out.Stderr)
	require.Len(t, proxy.Requests("GET /apis/cluster.x-k8s.io/v1beta2/namespaces/"+g.Name+"/machinesets?"), 4, "it pages")
	require.Equal(t, proxy.Requests(""), proxy.Requests("GET"), "it only reads")

	out, err = g.Run("scan")
	require.NoError(t, err)
	require.Regexp(t, `^NAMESPACE +NAME +PROBLEM +AGE +CAUSE\n[^\n]* missing [^\n]*\n[^\n]* at-risk [^\n]*\n$`, out.Stdout, "a fresh deletion is not stuck")

	out, err = suite.CLI(t, suite.Shared, "scan", "-n", "typo", "--installation="+g.Name).Run()
	require.NoError(t, err)
	require.Equal(t, "note: there is no namespace typo\n", out.Stderr)
}

func TestRelease(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill, suite.Injecting)
	set := g.Terminating("test.io/a", "test.io/b")
	target := "ms/" + set.GetName()

	_, err := g.Run("release", target, "--reason=rehearsal", "--dry-run")
	require.NoError(t, err)
	require.Contains(t, g.Stored(set), suite.Finalizer)
	_, err = suite.CLI(t, suite.Shared, "release", target, "-n", g.Name, "--reason=x", "--as=dev", "--config", suite.WriteFile(t, "mode: restore")).Run()
	require.ErrorContains(t, err, "without permission to release")

	// Another finalizer goes between the read and the write, and the lock keeps it from coming back.
	proxy, once := suite.NewProxy(t), sync.Once{}
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPatch {
			once.Do(func() {
				_ = suite.As(t, cases.Provider).Patch(ctx, set.DeepCopy(), suite.Merge(`{"metadata":{"finalizers":["test.io/a","`+suite.Finalizer+`"]}}`))
			})
		}
		forward.ServeHTTP(w, r)
	})
	out, err := g.Run("release", "MachineSet", set.GetName(), "--reason", suite.Awkward, suite.KubeconfigOf(t, proxy.Config))
	require.NoError(t, err)
	require.Contains(t, out.Stdout, "templates", "it says what cleanup is skipped")
	require.Equal(t, []string{"test.io/a"}, g.Stored(set))
	require.Len(t, proxy.Requests("PATCH"), 2)
	require.Equal(t, suite.Awkward, g.Audit()[len(g.Audit())-1].Note)
	_, err = g.Run("release", target, "--reason=again")
	require.ErrorContains(t, err, "has no protected finalizer")

	g.Pods[0].Crash()
	live := g.MachineSet(suite.Finalizer)
	out, err = g.Run("release", "machinesets.cluster.x-k8s.io/"+live.GetName(), "--reason=outage")
	require.NoError(t, err)
	require.Empty(t, g.Stored(live))
	require.Regexp(t, "(?s)WARNING: .* is not being deleted.*will be added again", out.Stderr)
}

func TestAFailureIsOneClearLine(t *testing.T) {
	t.Parallel()
	g := suite.InstallOn(t, suite.Shared)
	silent, err := net.Listen("tcp", "127.0.0.1:0") // It never answers.
	require.NoError(t, err)
	defer func() { _ = silent.Close() }()
	ours := "--installation=" + g.Name

	for want, args := range map[string][]string{
		"no cluster is configured":             {"scan", "--kubeconfig=" + os.DevNull},
		"cannot reach .*refused":               {"doctor", suite.KubeconfigOf(t, &rest.Config{Host: "https://" + plane.FreeAddress()})},
		"cannot reach .*(imeout|deadline)":     {"scan", "--request-timeout=200ms", suite.KubeconfigOf(t, &rest.Config{Host: "https://" + silent.Addr().String()})},
		`context "absent"`:                     {"doctor", "--context=absent"},
		"name one object":                      {"why", "cluster"},
		"Cluster/x was not found in namespace": {"why", "cluster/x", ours},
		"-A needs a kind":                      {"release", "md/x", "-A", "--reason=x"},
		"--blockers takes one":                 {"release", "md/x", "md/y", "--blockers", "--reason=x"},
		"--dry-run must be":                    {"cleanup", "--dry-run=maybe"},
		"--older-than must not":                {"cleanup", "--older-than=-1s"},
		"--installation must be one of":        {"scan", "--installation=absent"},
		`no resource type "gadget"`:            {"release", "gadget/x", "--reason=x", ours},
		"no rule covers secrets":               {"release", "secret/x", "--reason=x", ours},
		`"x" not found`:                        {"release", "md/x", "--reason=x", ours},
		"--reason is required":                 {"release", "md/x", "--reason= "},
		"REASON only shows where":              {"release", "md/x", "--reason=REASON"},
		"as KIND/NAME":                         {"release", "md", "--reason=x"},
		"unknown flag: --colour":               {"doctor", "--colour"},
		"want table or json":                   {"audit", "-o", "xml"},
		`--since: "yesterday"`:                 {"audit", "--since=yesterday"},
		`--decision: "stripped"`:               {"audit", "--decision=stripped"},
		"absent.log: no such file":             {"audit", "absent.log"},
		`unknown command "docter"`:             {"docter"},
	} {
		out, err := suite.CLI(t, suite.Shared, args...).Run()
		require.Error(t, err, args)
		require.Regexp(t, "^error: [^\n]*"+want+"[^\n]*\n$", out.Stderr)
	}
}

func TestItWorksAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"kubectl-topology_guard", "kubectl_complete-topology_guard"} {
		require.NoError(t, os.Symlink(suite.CLI(t, suite.Shared).Program, filepath.Join(dir, name)))
	}
	for want, args := range map[string][]string{
		"kubectl topology-guard scan [flags]": {"topology-guard", "scan", "--help"},
		runtime.GOARCH:                        {"topology-guard", "version"},
		"doctor":                              {"__complete", "topology-guard", "doc"},
		"local":                               {"__complete", "topology-guard", "scan", "--context", ""},
	} {
		cmd := suite.Shared.Command("kubectl", args...)
		cmd.Env = append(cmd.Env, "PATH="+dir+":"+os.Getenv("PATH"))
		out, err := cmd.Run()
		require.NoError(t, err)
		require.Contains(t, out.Stdout, want)
	}
}
