//go:build node

package node

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func startRegistry(t *testing.T, p *plane.Plane) {
	config := suite.WriteFile(t, fmt.Sprintf("{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}}", registry, t.TempDir()))
	require.NoError(t, spawn(t, p, files+"/files/usr/bin/docker-registry", "serve", config).AwaitOK(http.DefaultClient, "http://"+registry+"/v2/"))
}

// newBuildah gives buildah a storage of its own until the test ends.
func newBuildah(t *testing.T) func(args ...string) string {
	t.Setenv("CONTAINERS_STORAGE_CONF", suite.WriteFile(t, fmt.Sprintf("[storage]\ndriver = 'vfs'\ngraphroot = %q\nrunroot = %q\n", t.TempDir(), t.TempDir())))
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	return func(args ...string) string { return run(t, "buildah", args...) }
}

func pushImages(t *testing.T, p *plane.Plane) {
	startRegistry(t, p)
	run(t, plane.Root()+"/hack/test-image.sh", image, os.Getenv("TOPOLOGY_GUARD_VERSION"), suite.ReadmeCommand(t, "make image", image))

	buildah := newBuildah(t)
	pause := buildah("from", "scratch")
	buildah("copy", pause, files+"/files/bin/busybox", "/sleep")
	buildah("config", `--entrypoint=["/sleep", "3600"]`, pause)
	buildah("commit", "--tls-verify=false", pause, "docker://"+registry+"/pause:latest")
}

// To compile for a second architecture takes minutes, so this builder's go only writes down what it was asked for.
func TestEachArchitectureIsBuiltByTheNativeBuilder(t *testing.T) {
	makeNetwork(t)
	p := &plane.Plane{Dir: t.TempDir()}
	t.Cleanup(p.Stop)
	startRegistry(t, p)

	buildah := newBuildah(t)
	builder := buildah("from", "scratch")
	buildah("copy", builder, files+"/files/bin/busybox", "/bin/sh")
	buildah("copy", "--chmod=755", builder, suite.WriteFile(t, "#!/bin/sh\nmkdir /out && echo $GOOS/$GOARCH >/out/topology-guard\n"), "/bin/go")
	buildah("commit", builder, "localhost/go")

	run(t, "make", "-C", plane.Root(), "image", "IMAGE="+image, "VERSION=test", "IMAGE_PLATFORMS=linux/amd64 linux/arm64",
		"ENGINE=buildah", "BUILD_FLAGS=--pull-never --build-arg BUILDER=localhost/go", "PUSH_FLAGS=--tls-verify=false")
	for _, platform := range []string{"linux/amd64", "linux/arm64"} {
		container := buildah("from", "--quiet", "--pull-always", "--tls-verify=false", "--platform="+platform, "docker://"+image+":test")
		require.Equal(t, platform, run(t, "cat", buildah("mount", container)+"/topology-guard"))
	}
}
