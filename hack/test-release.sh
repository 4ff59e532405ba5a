#!/usr/bin/env bash
# Releases the last commit to a registry on loopback, and installs from that. Only the upload to GitHub is left out.
# Usage: hack/test-release.sh VERSION
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
version=$1 work=$(mktemp -d)
crane registry serve --address 127.0.0.1:0 2>"$work/registry.log" &
server=$!
trap 'kill $server; rm -rf "$work"' EXIT
cd "$work"
for _ in $(seq 100); do
  grep -q "serving on port" registry.log && break || sleep 0.1
done
registry=127.0.0.1:$(sed -n 's/.*serving on port //p' registry.log)
image=$registry/owner/topology-guard

echo "== An empty base image stands in for the public one"
tar -cf empty.tar -T /dev/null
for arch in amd64 arm64; do
  crane append --oci-empty-base -f empty.tar -t "$registry/base:$arch"
  crane mutate --set-platform "linux/$arch" "$registry/base:$arch"
done 2>/dev/null
crane index append -m "$registry/base:amd64" -m "$registry/base:arm64" -t "$registry/base:both" 2>/dev/null

echo "== A tag is released"
git clone --quiet "file://$root" clone
sed -i "s|base_image: .*|base_image: $registry/base:both|" clone/.goreleaser.yaml
git -C clone -c user.name=test -c user.email=test@example.com commit --quiet --all --message "Build on the stand-in"
git -C clone tag --force "v$version"
git -C clone remote set-url origin https://git.example.com/owner/topology-guard
ln -s "$root/.tools" clone/.tools
echo .tools >>clone/.git/info/exclude
env -u GITHUB_TOKEN PUSH_FLAGS=--plain-http make -C clone release IMAGE="$image" CHARTS="$registry/owner/charts"

echo "== The chart names the image by its digest"
helm pull --plain-http "oci://$registry/owner/charts/topology-guard" --version "$version"
pinned=$image@$(crane digest "$image:$version")
helm template --kube-version 1.34.0 "topology-guard-$version.tgz" | grep -F "image: \"$pinned\""

echo "== The image has both architectures, and runs as no root"
for arch in amd64 arm64; do
  crane config --platform "linux/$arch" "$pinned" | grep -qF '"User":"65532:65532"'
  mkdir "$arch"
  crane export --platform "linux/$arch" "$pinned" - | tar -x -C "$arch"
  chmod -R u+w "$arch" # The image's folders are read-only, and must be removed afterwards.
  go version -m "$arch/ko-app/topology-guard" | grep -x "\sbuild\sGOARCH=$arch"
done

echo "== That chart and the image's binary run the demo"
binary=$work/$(go env GOARCH)/ko-app/topology-guard
"$binary" version | grep -F "topology-guard $version "
TOPOLOGY_GUARD_BINARY=$binary TOPOLOGY_GUARD_CHART=$work/topology-guard-$version.tgz make -C clone demo >demo.log || { cat demo.log && exit 1; }
grep -c '^audit>' demo.log
