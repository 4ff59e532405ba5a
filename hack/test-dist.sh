#!/usr/bin/env bash
# Uses what make dist built, and the last commit, as a user would. Usage: hack/test-dist.sh VERSION
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
module=github.com/topology-guard/topology-guard
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

echo "== The packages match their checksums"
cp -R "$root/dist" dist
(cd dist && $(command -v sha256sum || echo shasum -a 256) -c SHA256SUMS)
binary=$work/dist/topology-guard_$1_$(go env GOOS)_$(go env GOARCH)
"$binary" version | grep -F "topology-guard $1 "
grep -q '"name": *"sigs.k8s.io/controller-runtime"' "$binary.tar.gz.sbom.json"

echo "== krew installs the archive"
GOBIN=$work/bin go install sigs.k8s.io/krew/cmd/krew@v0.4.3
git init --quiet krew/index/default # In place of its public index, which a manifest does not need.
KREW_ROOT=$work/krew KREW_NO_UPGRADE_CHECK=1 bin/krew install --manifest=dist/topology-guard.yaml --archive="$binary.tar.gz" 2>krew.log ||
  { cat krew.log && exit 1; }
PATH=$work/krew/bin:$PATH kubectl topology-guard version | grep -F "topology-guard $1 "

echo "== go install gives a binary that knows its version"
git clone --quiet "file://$root" clone
tag=v$1-test.g$(git -C clone rev-parse --short HEAD) # The module cache would keep any other for ever.
git -C clone tag "$tag"
GOBIN=$work/bin GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/clone.insteadOf" \
  GIT_CONFIG_VALUE_0="https://$module" go install "$module/cmd/topology-guard@$tag"
bin/topology-guard version | grep -F "topology-guard ${tag#v} "

echo "== A clone runs make demo"
make -C clone demo >demo.log || { cat demo.log && exit 1; }
grep -c '^audit>' demo.log

echo "== A broken pipe does not end it"
make -s -C clone demo | head -2

echo "== The packaged chart and binary do the same, with the sources gone"
rm -r clone/charts clone/cmd
TOPOLOGY_GUARD_BINARY=$binary TOPOLOGY_GUARD_CHART=$work/dist/topology-guard-$1.tgz \
  make -C clone demo VERSION="$1" >demo.log || { cat demo.log && exit 1; }
grep -c '^audit>' demo.log

echo "== A new module imports the libraries, with its controller-runtime and Kubernetes unchanged, and none of the service"
mkdir consumer && cd consumer
cat >main.go <<GO
package main

import (
	"$module/pkg/expectations"
	"$module/pkg/monotonic"
	corev1 "k8s.io/api/core/v1"
)

var _, _ = expectations.New[*corev1.Pod], monotonic.NewInformer

func main() {}
GO
go mod init example.test/consumer 2>/dev/null
versions() { go list -mod=mod -m sigs.k8s.io/controller-runtime k8s.io/{api,apimachinery,client-go,apiextensions-apiserver} | sort; }
go get sigs.k8s.io/controller-runtime@v0.24.1 k8s.io/{api,apimachinery,client-go,apiextensions-apiserver}@v0.36.3 2>/dev/null # as Cluster API 1.14
versions >before
go mod edit -require "$module@v0.0.0" -replace "$module=../clone"
go build -mod=mod -o /dev/null .
if versions | comm -13 - before | grep .; then
  echo "importing the libraries has raised these" >&2 && exit 1
fi
go list -deps . >packages
grep -x "$module/pkg/expectations" packages
if grep -E "cobra|cert-manager|$module/(certs|internal/service|internal/cli)" packages; then
  echo "these must not be among its packages" >&2 && exit 1
fi
