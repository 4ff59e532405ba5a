#!/usr/bin/env bash
# Runs test/alerts through promtool, against the PrometheusRule that the chart renders.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v promtool >/dev/null || { echo "promtool is not on PATH; Debian has it in the package prometheus" >&2 && exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

helm template topology-guard charts/topology-guard --namespace guard --kube-version 1.30.0 \
  --set metrics.prometheusRule.enabled=true,metrics.prometheusRule.runbookURL=https://runbooks.test/guard \
  --show-only templates/monitoring.yaml | sed '1,/^spec:/d' >"$work/rules.yaml"
cp test/alerts/alerts_test.yaml "$work"
promtool check rules "$work/rules.yaml"
promtool test rules "$work/alerts_test.yaml"
