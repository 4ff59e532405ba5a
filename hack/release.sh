#!/usr/bin/env bash
# Publishes the tag that is checked out: the image, the GitHub release if there is a GITHUB_TOKEN, and the chart.
# make release runs it, and sets VERSION, IMAGE and CHARTS. PUSH_FLAGS go to helm push.
set -euo pipefail
cd "$(dirname "$0")/.."
fail() { echo "$*" >&2 && exit 2; }
[ -n "$IMAGE" ] && [ -n "$CHARTS" ] || fail "set IMAGE and CHARTS, as in: make release IMAGE=example.com/topology-guard CHARTS=example.com/charts"
git tag --points-at HEAD | grep -qxF "v$VERSION" || fail "this commit has no tag v$VERSION, which is the version in Chart.yaml"
notes=$(mktemp)
trap 'rm -f "$notes"' EXIT
awk -v heading="## $VERSION" '/^## /{wanted = ($0 == heading); next} wanted' CHANGELOG.md >"$notes"
[ -s "$notes" ] || fail "CHANGELOG.md has no section $VERSION"

GORELEASER_CURRENT_TAG=v$VERSION KO_DOCKER_REPO=$IMAGE goreleaser release --clean --release-notes "$notes"

# The digest is known only now, so the chart is packed once more.
read -ra push <<<"${PUSH_FLAGS:-}"
hack/chart.sh "$VERSION" dist/oci "$IMAGE" "$(crane digest "$IMAGE:$VERSION")"
helm push ${push[@]+"${push[@]}"} "dist/oci/topology-guard-$VERSION.tgz" "oci://$CHARTS"
