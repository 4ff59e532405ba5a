//go:build outside

// Package outside tests what rests on other projects' large downloads.
package outside

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// source returns a module's files. It may ask for a later Go than ours, which go reports only after it has unpacked them.
func source(t *testing.T, module string) string {
	_, failure := plane.Command{Program: "go", Args: []string{"-C", t.TempDir(), "mod", "download", module}, Env: []string{"GOTOOLCHAIN=local"}, Slow: true}.Run()
	cache, err := plane.Command{Program: "go", Args: []string{"env", "GOMODCACHE"}}.Run()
	require.NoError(t, err)
	dir := filepath.Join(strings.TrimSpace(cache.Stdout), module)
	require.DirExists(t, dir, "%v", failure)
	return dir
}

func example(t *testing.T, name string) (objects []*unstructured.Unstructured) {
	text, err := os.ReadFile(filepath.Join(plane.Root(), "examples", name, "topology-guard.yaml"))
	require.NoError(t, err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		objects = append(objects, plane.Object(document))
	}
	return objects
}

func requireRenders(t *testing.T, obj *unstructured.Unstructured, path ...string) {
	values, _, _ := unstructured.NestedMap(obj.Object, path...)
	text, err := yaml.Marshal(values)
	require.NoError(t, err)
	require.Contains(t, suite.Render(t, string(text)), "registry.example.com/topology-guard:")
}

func TestTheGitOpsExamples(t *testing.T) {
	p := suite.OwnPlane(t)
	// Its program holds its manifests. With no controller manager here, its Deployments make no pod.
	manifests, err := plane.Command{Program: "flux", Args: []string{"install", "--export", "--components=source-controller,helm-controller"}}.Run()
	require.NoError(t, err)
	require.NoError(t, p.ApplyYAML(manifests.Stdout))
	require.NoError(t, p.InstallCRDs(source(t, "github.com/argoproj/argo-cd/v3@v3.6.7")+"/manifests/crds/application-crd.yaml"))
	require.NoError(t, p.ApplyYAML("{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}"))

	application, flux := example(t, "argocd")[0], example(t, "flux")
	for _, obj := range append(flux, application) {
		require.NoError(t, p.Create(t.Context(), obj, client.FieldValidation("Strict")))
	}
	requireRenders(t, application, "spec", "source", "helm", "valuesObject")
	requireRenders(t, flux[1], "spec", "values")
}
