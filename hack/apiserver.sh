#!/usr/bin/env bash
# Builds a kube-apiserver from source, for a version that conda-forge lacks. Usage: hack/apiserver.sh VERSION OUTPUT
set -euo pipefail
version=$1 output=$2
IFS=. read -r major minor patch <<<"$version"
module=$(mktemp -d)
trap 'rm -rf "$module"' EXIT
cd "$module"
go mod init apiserver 2>/dev/null

# Kubernetes keeps its libraries in its own tree, and requires each at v0.0.0. They are published as v0.MINOR.PATCH.
requirements=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$version")
for library in $(sed -n 's| => ./staging/.*||p' "$requirements"); do
  go mod edit -replace "$library=$library@v0.$minor.$patch"
done
go mod edit -require "k8s.io/kubernetes@v$version"

stamp=k8s.io/component-base/version
# Debugging information takes long to compile. The standard library is in the cache with it.
go build -mod=mod -o "$output" -gcflags=all=-dwarf=false -gcflags=std= \
  -ldflags "-s -w -X $stamp.gitVersion=v$version -X $stamp.gitMajor=$major -X $stamp.gitMinor=$minor" \
  k8s.io/kubernetes/cmd/kube-apiserver
