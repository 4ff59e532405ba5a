#!/usr/bin/env bash
# Builds the Dockerfile and runs the image, with no container engine and no registry: the builder image is made from
# this machine's Go. With REPOSITORY, which needs no TLS, it also pushes the image.
# Usage: hack/test-image.sh VERSION [REPOSITORY]
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --storage-driver vfs --root "$work/root" --runroot "$work/run" "$@"; }

go list -deps ./cmd/topology-guard >/dev/null # Downloads the modules, as the build has no network.
mkdir -p "$work/empty" "$(go env GOCACHE)"
builder=$(buildah from scratch)
buildah copy --quiet "$builder" "$(go env GOROOT)" /usr/local/go
buildah copy --quiet "$builder" "$work/empty" /tmp
buildah config --env PATH=/usr/local/go/bin --env GOROOT=/usr/local/go --env GOMODCACHE=/modules --env GOCACHE=/cache \
  --env GOPROXY=off --env HOME=/tmp "$builder"
buildah commit --quiet --rm "$builder" localhost/go >/dev/null

buildah build --quiet --pull-never --platform "linux/$(go env GOARCH)" --build-arg BUILDER=localhost/go --build-arg "VERSION=$1" \
  --volume "$(go env GOMODCACHE):/modules" --volume "$(go env GOCACHE):/cache" --tag localhost/topology-guard . >/dev/null

config=$(buildah inspect --type image --format '{{.OCIv1.Config.User}} {{.OCIv1.Config.Entrypoint}}' localhost/topology-guard)
output=$(buildah run "$(buildah from --pull-never localhost/topology-guard)" -- /topology-guard version)
echo "image: $config: $output"
[ "$config" = "65532:65532 [/topology-guard]" ]
[[ $output == "topology-guard $1 "* ]]
[ $# -lt 2 ] || buildah push --quiet --tls-verify=false localhost/topology-guard "docker://$2:$1"
