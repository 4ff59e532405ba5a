#!/usr/bin/env bash
# Fails if the exported API of pkg/ or certs/ breaks a program that was written against a release.
# Usage: hack/test-api.sh APIDIFF RELEASED_SOURCE
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

packages=$(go -C "$2" list ./pkg/... ./certs/...)
status=0
for package in $packages; do
  (cd "$2" && "$1" -w "$work/api" "$package")
  breaks=$("$1" -incompatible "$work/api" "$package") # It exits with 0 whatever it finds.
  # It takes two loads of one constraint for a change. pkg/expectations/released_test.go pins the generic API.
  breaks=$(grep -vE ': changed from (.*) to \1$' <<<"$breaks" || true)
  echo "$package: ${breaks:-compatible}"
  [ -z "$breaks" ] || status=1
done
exit $status
