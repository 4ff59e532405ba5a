//go:build outside

package outside

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
)

// newCheckout returns where an empty checkout keeps its tools, and the means to fetch one.
func newCheckout(t *testing.T, env ...string) (string, func(tool string) error) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir+"/hack", os.DirFS(filepath.Join(plane.Root(), "hack"))))
	return dir + "/.tools", func(tool string) error {
		_, err := plane.Command{Program: dir + "/hack/tools.sh", Args: []string{tool}, Env: append(env, "NO_MICROMAMBA=1"), Slow: true}.Run()
		return err
	}
}

// The real script and the real setup-envtest fetch from a mock, whose programs only print their version.
func TestKubernetesIsFetchedWithoutMicromamba(t *testing.T) {
	program := func(version string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("#!/bin/sh\necho " + version), Mode: 0o755}
	}
	files, index := fstest.MapFS{}, "releases:\n"
	server := httptest.NewServer(http.FileServerFS(files))
	defer server.Close()
	for _, version := range []string{"1.34.1", "1.35.0", "1.36.0", "1.36.2"} {
		contents := fstest.MapFS{}
		for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
			contents["controller-tools/envtest/"+name] = program(version)
		}
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		packed := tar.NewWriter(zipped)
		require.NoError(t, errors.Join(packed.AddFS(contents), packed.Close(), zipped.Close()))
		name := fmt.Sprintf("envtest-v%s-%s-%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
		files[name] = &fstest.MapFile{Data: archive.Bytes()}
		files["v"+version+"/bin/linux/"+runtime.GOARCH+"/kube-controller-manager"] = program(version)
		index += fmt.Sprintf("  v%s: {%s: {hash: '%x', selfLink: '%s/%[2]s'}}\n", version, name, sha512.Sum512(archive.Bytes()), server.URL)
	}
	files["index.yaml"] = &fstest.MapFile{Data: []byte(index)}

	tools, fetch := newCheckout(t, "ENVTEST_INDEX="+server.URL+"/index.yaml", "KUBERNETES_DOWNLOADS="+server.URL)
	for asked, want := range map[string]string{"1.34.3": "1.34.1", "1.35.0": "1.35.0", "1.36": "1.36.2"} {
		require.NoError(t, fetch("kubernetes-"+asked))
		for _, name := range []string{"etcd", "kube-apiserver", "kubectl", "kube-controller-manager"} {
			out, err := plane.Command{Program: tools + "/kubernetes-" + asked + "/" + name}.Run()
			require.NoError(t, err)
			require.Equal(t, want+"\n", out.Stdout)
		}
	}
	require.Error(t, fetch("kubernetes-1.99"))
	require.NoDirExists(t, tools+"/kubernetes-1.99")
}

// The mock is a module proxy, whose programs only print their module and version.
func TestHelmAndTheLinterAreFetchedWithoutMicromamba(t *testing.T) {
	tools := []struct{ name, program, module, version string }{
		{"helm-3.19.0", "helm", "helm.sh/helm/v3", "v3.19.0"},
		{"helm-4.2.0", "helm", "helm.sh/helm/v4", "v4.2.0"},
		{"golangci-lint-2.12.2", "golangci-lint", "github.com/golangci/golangci-lint/v2", "v2.12.2"},
	}
	files := fstest.MapFS{}
	for _, tool := range tools {
		top, goMod := tool.module+"@"+tool.version, &fstest.MapFile{Data: []byte("module " + tool.module)}
		var archive bytes.Buffer
		zipped := zip.NewWriter(&archive)
		for name, text := range map[string][]byte{
			"go.mod": goMod.Data, "cmd/" + tool.program + "/main.go": fmt.Appendf(nil, "package main\nfunc main() { print(%q) }", top),
		} {
			file, err := zipped.Create(top + "/" + name)
			require.NoError(t, err)
			_, err = file.Write(text)
			require.NoError(t, err)
		}
		require.NoError(t, zipped.Close())
		at := tool.module + "/@v/"
		files[at+"list"] = &fstest.MapFile{Data: []byte(tool.version)}
		files[at+tool.version+".info"] = &fstest.MapFile{Data: fmt.Appendf(nil, `{"Version": %q}`, tool.version)}
		files[at+tool.version+".mod"], files[at+tool.version+".zip"] = goMod, &fstest.MapFile{Data: archive.Bytes()}
	}
	server := httptest.NewServer(http.FileServerFS(files))
	defer server.Close()

	dir, fetch := newCheckout(t, "GOPROXY="+server.URL, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw")
	for _, tool := range tools {
		require.NoError(t, fetch(tool.name))
		out, err := plane.Command{Program: filepath.Join(dir, tool.name, tool.program)}.Run()
		require.NoError(t, err)
		require.Equal(t, tool.module+"@"+tool.version, out.Stderr)
	}
	require.ErrorContains(t, fetch("flux-2.8.8"), "only with micromamba")
	require.Error(t, fetch("helm-4.99.0"))
	require.NoDirExists(t, dir+"/helm-4.99.0")
}
