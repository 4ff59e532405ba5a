# What format version 2 added to the values, each unlike its default. Never change this file: users have stored its like.
rules:
  cluster-api:
    mode: restore
    groups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, anywhere.eks.amazonaws.com]
    releasers: ["system:serviceaccount:cap*:*", "o'brien"]
  widgets: {groups: [example.com, example.org], resource: "*", finalizers: ["*"], mode: audit}
backfill: {patchesPerSecond: 5}
metrics:
  prometheusRule: {enabled: true, runbookURL: "https://example.com/runbook"}
selfTest: {enabled: false, interval: 5m}
namespaceOverride: elsewhere
global: {imageRegistry: example.com, imagePullSecrets: [{name: pull}]}
