#!/usr/bin/env bash
# Tests the libraries on later dependencies than go.mod asks for. Usage: hack/test-newest.sh MODULE@VERSION...
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp go.mod go.sum "$work"
export GOFLAGS="${GOFLAGS:-} -modfile=$work/go.mod -mod=mod -tags=newest"
go get "$@"
go test -vet=off -count=1 -timeout=45m -parallel=4 ./pkg/... ./test/integration/libraries
