backfill:
  enabled: true
  stuckAfter: 30m
events:
  enabled: true
expectations:
  enabled: true
  resources:
  - group: ""
    resource: pods
  - group: cluster.x-k8s.io
    resource: machines
  - group: cluster.x-k8s.io
    resource: machinesets
  window: 10m
mode: restore
namespaceSelector: {}
releasers:
- system:serviceaccount:openshift-cluster-api:capi-manager
- system:serviceaccount:openshift-cluster-api:capi-controllers
rules: {}
