#!/usr/bin/env bash
# Packs the chart into a folder that it empties. With an image, the chart's values name it.
# Usage: hack/chart.sh VERSION DIR [IMAGE [DIGEST]]
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 dir=$2 image=${3:-} digest=${4:-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R charts/topology-guard "$work/"
if [ -n "$image" ]; then
  sed -e "s|^  repository: registry.invalid/.*|  repository: $image|" -e "s|^  digest: \"\"|  digest: \"$digest\"|" \
    charts/topology-guard/values.yaml >"$work/topology-guard/values.yaml"
fi
rm -rf "$dir"
helm package "$work/topology-guard" --version "$version" --app-version "$version" --destination "$dir"
