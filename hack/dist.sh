#!/usr/bin/env bash
# Packs the binaries in dist for krew, and writes its manifest. Usage: hack/dist.sh VERSION URL PLATFORM...
set -euo pipefail
cd "$(dirname "$0")/../dist"
version=$1 url=$2
shift 2
sum() { $(command -v sha256sum || echo shasum -a 256) "$@"; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >topology-guard.yaml <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: topology-guard
spec:
  version: v$version
  shortDescription: Find out why a Cluster API deletion is stuck
  platforms:
YAML
for platform in "$@"; do
  os=${platform%/*} arch=${platform#*/}
  name=topology-guard_${version}_${os}_$arch
  cp "$name" "$work/topology-guard"
  tar -czf "$name.tar.gz" -C "$work" topology-guard
  cat >>topology-guard.yaml <<YAML
    - selector: {matchLabels: {os: $os, arch: $arch}}
      uri: $url/$name.tar.gz
      sha256: "$(sum "$name.tar.gz" | cut -d' ' -f1)"
      bin: topology-guard
YAML
done
sum topology-guard* >SHA256SUMS
