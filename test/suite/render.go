package suite

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/test/plane"
)

// WriteFile returns the path of a new file.
func WriteFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Template runs helm template.
func Template(t *testing.T, values string, args ...string) (plane.Output, error) {
	t.Helper()
	return plane.Command{Program: "helm", Args: append([]string{
		"template", "topology-guard", plane.Chart(), "--namespace=default", "--kube-version=1.30.0", "--values", WriteFile(t, values),
	}, args...)}.Run()
}

// Render returns what Template prints, and requires that it works.
func Render(t *testing.T, values string, args ...string) string {
	t.Helper()
	out, err := Template(t, values, args...)
	require.NoError(t, err)
	return out.Stdout
}

// ParentChart returns a chart that has ours as a subchart, under the alias.
func ParentChart(t testing.TB, alias string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir+"/charts/topology-guard", os.DirFS(plane.Chart())))
	require.NoError(t, plane.WriteFiles(dir, map[string][]byte{"Chart.yaml": fmt.Appendf(nil,
		"apiVersion: v2\nname: parent\nversion: 1.0.0\ndependencies: [{name: topology-guard, version: '*', alias: %q}]", alias)}))
	return dir
}

// Find decodes the first object of a kind, and refuses fields that T does not have.
func Find[T any](t *testing.T, manifests, kind string) (obj T) {
	t.Helper()
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifests))); ; {
		document, err := reader.Read()
		require.NoError(t, err, "no %s was rendered", kind)
		if strings.Contains(string(document), "\nkind: "+kind+"\n") {
			require.NoError(t, yaml.UnmarshalStrict(document, &obj))
			return obj
		}
	}
}
