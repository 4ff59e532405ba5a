#!/usr/bin/env bash
# Runs a make image command with buildah, and then the image that it has pushed. It needs no container engine, and no
# registry but the one that it pushes to, without TLS: the builder image is made from this machine's Go.
# Usage: hack/test-image.sh IMAGE VERSION COMMAND
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/root"\nrunroot = "%s/run"\n' "$work" "$work" >"$work/storage.conf"
export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF=$work/storage.conf

go list -deps ./cmd/topology-guard >/dev/null # Downloads the modules, as the build has no network.
mkdir -p "$work/empty" "$(go env GOCACHE)"
builder=$(buildah from scratch)
buildah copy --quiet "$builder" "$(go env GOROOT)" /usr/local/go
buildah copy --quiet "$builder" "$work/empty" /tmp
buildah config --env PATH=/usr/local/go/bin --env GOROOT=/usr/local/go --env GOMODCACHE=/modules --env GOCACHE=/cache \
  --env GOPROXY=off --env HOME=/tmp "$builder"
buildah commit --quiet --rm "$builder" localhost/go >/dev/null

ENGINE=buildah PUSH_FLAGS="--quiet --tls-verify=false" BUILD_FLAGS="--quiet --pull-never --build-arg BUILDER=localhost/go \
  --volume $(go env GOMODCACHE):/modules --volume $(go env GOCACHE):/cache" bash -c "$3" >/dev/null

for platform in ${IMAGE_PLATFORMS:-linux/amd64 linux/arm64}; do
  arch=${platform#*/}
  container=$(buildah from --quiet --pull-always --tls-verify=false --platform "$platform" "docker://$1:$2")
  config=$(buildah inspect --format '{{.OCIv1.Architecture}} {{.OCIv1.Config.User}} {{.OCIv1.Config.Entrypoint}}' "$container")
  [ "$config" = "$arch 65532:65532 [/topology-guard]" ]
  go version -m "$(buildah mount "$container")/topology-guard" | grep -x "\sbuild\sGOARCH=$arch"
  if [ "$arch" = "$(go env GOARCH)" ]; then
    buildah run "$container" -- /topology-guard version | grep "^topology-guard $2 "
  fi
done
