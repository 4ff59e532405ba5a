//go:build outside

package outside

import (
	"archive/tar"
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

// The real script and the real setup-envtest fetch from a mock, whose programs only print their version.
func TestTheFetchWithoutMicromamba(t *testing.T) {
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

	checkout := t.TempDir()
	require.NoError(t, os.CopyFS(checkout+"/hack", os.DirFS(filepath.Join(plane.Root(), "hack"))))
	fetch := func(version string) error {
		_, err := plane.Command{Program: checkout + "/hack/tools.sh", Args: []string{"kubernetes-" + version}, Slow: true, Env: []string{
			"NO_MICROMAMBA=1", "ENVTEST_INDEX=" + server.URL + "/index.yaml", "KUBERNETES_DOWNLOADS=" + server.URL,
		}}.Run()
		return err
	}
	for asked, want := range map[string]string{"1.34.3": "1.34.1", "1.35.0": "1.35.0", "1.36": "1.36.2"} {
		require.NoError(t, fetch(asked))
		for _, name := range []string{"etcd", "kube-apiserver", "kubectl", "kube-controller-manager"} {
			out, err := plane.Command{Program: checkout + "/.tools/kubernetes-" + asked + "/" + name}.Run()
			require.NoError(t, err)
			require.Equal(t, want+"\n", out.Stdout)
		}
	}
	require.Error(t, fetch("1.99"))
	require.NoDirExists(t, checkout+"/.tools/kubernetes-1.99")
}
