package stuck

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// elsewhere are the commands that need more than this harness, and what runs them.
var elsewhere = map[string]string{
	"make demo": "make test-dist", "make test": ".ci/run", "make build": "make bench", "make image": "make e2e-node",
	"helm install topology-guard oci:":   "make test-release",
	"helm install topology-guard charts": "make e2e-node", "helm test": "make e2e-node", "topology-guard audit --from-pods": "TestTheOnCallRoleCanFollowEveryRunbook",
	"kubectl patch cluster": "make e2e", "kubectl get secret prod-kubeconfig": "make e2e", "kubectl label cluster": "make e2e",
}

// Each command meets a MachineSet whose Cluster is gone, under the names that the docs use.
func TestTheCommandsInTheDocs(t *testing.T) {
	release, err := suite.Shared.Install("topology-guard", "webhook: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: prod}}}")
	require.NoError(t, err)
	pod, err := release.StartPod()
	require.NoError(t, err)
	defer pod.Crash()
	defer paste(t, "helm uninstall topology-guard -n topology-guard")
	paste(t, "kubectl create namespace prod")

	// A checkout and a home of its own, since commands write there.
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir+"/charts", os.DirFS(filepath.Join(plane.Root(), "charts"))))
	require.NoError(t, os.MkdirAll(dir+"/.local/bin", 0o700))
	pages, err := filepath.Glob(filepath.Join(plane.Root(), "docs/*.md"))
	require.NoError(t, err)
	ran := 0
	for _, page := range append(pages, filepath.Join(plane.Root(), "README.md")) {
		for _, command := range suite.DocCommands(t, strings.TrimPrefix(page, plane.Root())) {
			if slices.ContainsFunc(slices.Collect(maps.Keys(elsewhere)), func(start string) bool { return strings.HasPrefix(command, start) }) {
				continue
			}
			// These fail if the object is still there.
			_, _ = suite.Shared.AddPart("prod", "MachineSet", "prod-md-0-x7k2p", going+"finalizer="+suite.Finalizer+"")
			_, _ = suite.Shared.Kubectl("create", "secret", "generic", "prod-credentials", "-n", "prod")
			require.NoError(t, plane.WriteFiles(dir, map[string][]byte{"export.json": pod.Stdout(), "0.log.gz": nil}))
			_, err := suite.Shared.Paste("cd " + dir + " && HOME=" + dir + " && " + strings.Replace(command, "--blockers", "--blockers --yes --settle=0s", 1) + " <export.json")
			require.NoError(t, err, page)
			ran++
		}
	}
	require.Greater(t, ran, 10)
}
