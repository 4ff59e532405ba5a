#!/usr/bin/env bash
# Fails unless the workflows run the targets of .ci/run, and each night the Makefile's Kubernetes versions.
# Usage: hack/check-ci.sh VERSION...
set -euo pipefail
cd "$(dirname "$0")/.."
diff <(sed -n 's/.*step make \([a-z0-9-]*\)$/\1/p' .ci/run | grep -vx test-tools) <(sed -n 's/^          - //p' .github/workflows/checks.yml)
diff <(echo "$*") <(sed -n 's/^ *version: \[\(.*\)\]/\1/p' .github/workflows/nightly.yml | tr -d ,)
