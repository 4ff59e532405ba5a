package stuck

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const owned = "owner=Cluster/prod label=" + plane.OwnedLabel

// withTemplates returns a namespace in which nothing uses these templates. A mention anywhere keeps one, so no two tests share a name.
func withTemplates(t *testing.T, names ...string) *suite.Guard {
	g := bare(t)
	g.Add("Cluster", "prod", cluster)
	for _, name := range names {
		g.Add("AcmeMachineTemplate", name, owned)
	}
	return g
}

func cleanUp(t *testing.T, g *suite.Guard, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	return run(t, g, append([]string{"cleanup", "--older-than=0s", "--yes"}, args...)...)
}

func TestCleanup(t *testing.T) {
	t.Parallel()
	g, proxy, backup := withTemplates(t, "a", "prod-workers", "z"), suite.NewProxy(t), t.TempDir()+"/backup.yaml"
	g.Add("AcmeMachineTemplate", "unowned", "")

	_, notes, err := run(t, g, "cleanup", "--yes")
	require.NoError(t, err)
	require.Contains(t, notes, "no verdict on 3 unused templates: they are younger than 1h")
	_, _, err = run(t, g, "cleanup", "--older-than=0s")
	require.ErrorContains(t, err, "pass --yes")
	_, _, err = cleanUp(t, g, "--backup", suite.WriteFile(t, "mine"))
	require.ErrorContains(t, err, "file exists; nothing was deleted")
	_, _, err = cleanUp(t, g, "--dry-run", "--backup", backup)
	require.NoError(t, err)
	require.Equal(t, "a prod-workers unowned z", left(t, g, "acmemachinetemplates"))

	// After the plan, one comes into use. Another is replaced between its fresh check and its delete.
	var once sync.Once
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodDelete {
			once.Do(func() { _, _ = suite.Shared.AddPart(g.Name, "MachineSet", "set", "") })
			if strings.HasSuffix(r.URL.Path, "/z") {
				_, _ = suite.Shared.Kubectl("delete", "acmemachinetemplate/z", "-n", g.Name)
				_, _ = suite.Shared.AddPart(g.Name, "AcmeMachineTemplate", "z", "")
			}
		}
		forward.ServeHTTP(w, r)
	})
	out, _, err := cleanUp(t, g, "--backup", backup, suite.KubeconfigOf(t, proxy.Config))
	require.NoError(t, err)
	require.Regexp(t, `(?s)/a +deleted.*/prod-workers +kept.*/z +kept`, out)
	require.Equal(t, "prod-workers unowned z", left(t, g, "acmemachinetemplates"))
	_, err = suite.Shared.Kubectl("create", "-f", backup)
	require.ErrorContains(t, err, "/a created")
}

func TestCleanupKeepsWhatIsInUseAnywhere(t *testing.T) {
	t.Parallel()
	inUse := []string{"by-a-stranger", "by-a-template", "by-name", "from-afar"}
	g := withTemplates(t, append(inUse, "by-a-leak", "leak", "of-another-kind")...)
	const use = "---\n{apiVersion: %s/v1beta2, kind: %s, metadata: {namespace: %s, name: %s}, spec: %s}\n"
	const infrastructure = "infrastructure.cluster.x-k8s.io"
	reference := func(name string) string {
		return fmt.Sprintf("{ref: {kind: AcmeMachineTemplate, namespace: %s, name: %s}}", g.Name, name)
	}
	require.NoError(t, suite.Shared.ApplyYAML(
		fmt.Sprintf(use, infrastructure, "AcmeCluster", suite.NewNamespace(t), "far", reference("from-afar"))+
			fmt.Sprintf(use, "autoscaler.test", "NodeClass", g.Name, "pool", reference("by-a-stranger"))+
			fmt.Sprintf(use, infrastructure, "AcmeMachineTemplate", g.Name, "unowned", reference("by-a-template"))+
			fmt.Sprintf(use, infrastructure, "AcmeCluster", g.Name, "named", "{templateName: by-name, ref: {kind: Other, name: of-another-kind}}")))
	paste(t, "kubectl patch acmemachinetemplate leak -n "+g.Name+` --type=merge -p '{"spec":{"base":"by-a-leak"}}'`)

	_, _, err := cleanUp(t, g)
	require.NoError(t, err)
	require.Equal(t, strings.Join(inUse, " ")+" unowned", left(t, g, "acmemachinetemplates"))
}

func TestCleanupSaysWhereItCouldNotLook(t *testing.T) {
	t.Parallel()
	g, proxy := withTemplates(t, "unsure"), suite.NewProxy(t)
	answer(proxy, "/nodeclasses", http.StatusInternalServerError)
	_, notes, err := cleanUp(t, g, suite.KubeconfigOf(t, proxy.Config))
	require.NoError(t, err)
	require.Contains(t, notes, "no verdict on 1 unused templates: nodeclasses.autoscaler.test could not be read")

	answer(proxy, "/nodeclasses", http.StatusForbidden)
	_, plan, err := cleanUp(t, g, "--dry-run", suite.KubeconfigOf(t, proxy.Config))
	require.NoError(t, err)
	require.Contains(t, plan, "you may not read nodeclasses.autoscaler.test in other namespaces")
}

func TestABackupThatIsCutShortLeavesNoFile(t *testing.T) {
	t.Parallel()
	g, dir := withTemplates(t, "cut-1", "cut-2", "cut-3", "cut-4", "cut-5"), t.TempDir()
	limited := suite.CLI(t, suite.Shared, "cleanup", "--older-than=0s", "--yes", "-n", g.Name, "--config", suite.WriteFile(t, "{}"))
	limited.Args = append([]string{"-c", `ulimit -f 1 && exec "$@"`, "sh", limited.Program, "--backup=" + dir + "/backup"}, limited.Args...)
	limited.Program = "sh"
	_, err := limited.Run()
	require.ErrorContains(t, err, "file too large; nothing was deleted")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files)

	_, _, err = cleanUp(t, g, "--backup="+dir+"/backup")
	require.NoError(t, err)
	require.Empty(t, left(t, g, "acmemachinetemplates"))
}

func TestATemplateThatAFinalizerHoldsIsNotCalledDeleted(t *testing.T) {
	t.Parallel()
	g := withTemplates(t)
	g.Add("AcmeMachineTemplate", "held", owned+" finalizer=backup.test/keep")
	out, _, err := cleanUp(t, g)
	require.NoError(t, err)
	require.Regexp(t, `/held +terminating: it stays until its finalizer goes: backup.test/keep`, out)
}

type countingWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func TestTenTimesTheLeaksCostAtMostFifteenTimesTheBytes(t *testing.T) {
	t.Parallel()
	bytesFor := func(leaks int) int64 {
		g, proxy, bytes := withTemplates(t), suite.NewProxy(t), &atomic.Int64{}
		suite.InParallel(t, leaks, func(i int) error {
			_, err := suite.Shared.AddPart(g.Name, "AcmeMachineTemplate", fmt.Sprint("many-", i), owned)
			return err
		})
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			r.Header.Del("Accept-Encoding")
			if strings.Contains(r.URL.Path, "/acmemachinetemplates") { // The rest is the same for any number, and would hide a square.
				w = countingWriter{w, bytes}
			}
			forward.ServeHTTP(w, r)
		})
		_, _, err := cleanUp(t, g, suite.KubeconfigOf(t, proxy.Config))
		require.NoError(t, err)
		require.Empty(t, left(t, g, "acmemachinetemplates"))
		return bytes.Load()
	}
	require.LessOrEqual(t, bytesFor(200), 15*bytesFor(20))
}

func TestCleanupTakesALeakOfAProtectedClusterWhetherOrNotTheServiceIsUp(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	g.Add("Cluster", "prod", cluster)
	_, err := suite.Shared.Kubectl("label", "cluster/prod", "-n", g.Name, "topology-guard.io/protect=true")
	require.NoError(t, err)
	for _, name := range []string{"leaked-while-up", "leaked-while-down"} {
		template := g.Add("AcmeMachineTemplate", name, owned)
		require.ErrorContains(t, suite.Shared.Delete(ctx, template), "protect.topology-guard.io")
		_, _, err = cleanUp(t, g, "--dry-run")
		require.NoError(t, err)
		require.Equal(t, name, left(t, g, "acmemachinetemplates"))
		_, _, err = cleanUp(t, g)
		require.NoError(t, err)
		require.Empty(t, left(t, g, "acmemachinetemplates"))
		g.Pods[0].Crash()
	}
}
