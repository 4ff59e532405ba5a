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
- system:serviceaccount:capi-system:capi-manager
rules:
  machinedeployments:
    finalizers:
    - machinedeployment.topology.cluster.x-k8s.io
    group: cluster.x-k8s.io
    handover:
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires:
        group: cluster.x-k8s.io
        resource: clusters
        verb: delete
    inject: true
    resource: machinedeployments
    selector:
      matchExpressions:
      - key: topology.cluster.x-k8s.io/owned
        operator: Exists
  machinesets:
    finalizers:
    - machineset.topology.cluster.x-k8s.io
    group: cluster.x-k8s.io
    handover:
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires:
        group: cluster.x-k8s.io
        resource: clusters
        verb: delete
    inject: true
    resource: machinesets
    selector:
      matchExpressions:
      - key: topology.cluster.x-k8s.io/owned
        operator: Exists
