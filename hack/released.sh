#!/usr/bin/env bash
# Takes a released commit's source out of git, and builds its binary. The tests hold today's code against both.
# Usage: hack/released.sh COMMIT DIR
set -euo pipefail
cd "$(dirname "$0")/.."
git cat-file -e "$1^{commit}" 2>/dev/null || { echo "commit $1 is not in this clone; run git fetch --unshallow" >&2 && exit 1; }
rm -rf "$2"
mkdir -p "$2"
git archive "$1" | tar -x -C "$2"
go -C "$2" build -buildvcs=false -o topology-guard ./cmd/topology-guard
