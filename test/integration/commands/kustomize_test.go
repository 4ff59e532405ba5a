package commands

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// kustomized runs the example's own command, first with the namespace in the wrong place.
func kustomized(t *testing.T) {
	const right = "    namespace: topology-guard\n"
	suite.StartCertManager(t, suite.Shared)
	checkout := t.TempDir()
	for _, dir := range []string{"charts", "examples/kustomize"} {
		require.NoError(t, os.CopyFS(filepath.Join(checkout, dir), os.DirFS(filepath.Join(plane.Root(), dir))))
	}
	file := checkout + "/examples/kustomize/kustomization.yaml"
	example, err := os.ReadFile(file)
	require.NoError(t, err)
	apply := func(text string) {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		cmd := suite.Shared.Command("bash", "-o", "pipefail", "-c", `cd "$0" && `+regexp.MustCompile(`kubectl kustomize .*`).FindString(text), checkout)
		cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(suite.Helms(t)["Helm 3"])+":"+os.Getenv("PATH"))
		_, err := cmd.Run()
		require.NoError(t, err)
	}
	g := suite.Adopt(t, suite.Shared.NewRelease("topology-guard"))
	defer kubectl(t, "delete", "deployments", "-A", "--field-selector=metadata.name="+g.Name)
	defer kubectl(t, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", g.Name)

	apply(strings.Replace(string(example), right, "", 1) + strings.TrimLeft(right, " "))
	require.Contains(t, g.FixFor("installation failed .*certificate is for the wrong name"), strings.TrimSpace(right))
	apply(string(example))
	g.AwaitTrust()
	rollOut(t, g)
	defer g.Pods[0].Crash()
	results, _ := g.Doctor()
	requireMended(t, results, "installation failed")
	suite.RequireResult(t, results, "reachable ok")
}
