backfill:
  deletions: true
  enabled: true
  patchesPerSecond: 5
  stuckAfter: 30m
deletionOrder:
  groups:
  - infrastructure.cluster.x-k8s.io
  - controlplane.cluster.x-k8s.io
  - vmware.infrastructure.cluster.x-k8s.io
  mode: deny
  secrets: true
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
installation: topology-guard
mode: restore
namespaceSelector: {}
protection:
  selector:
    matchExpressions:
    - key: tier
      operator: In
      values:
      - gold
releasers:
- system:serviceaccount:capi-system:capi-manager
rules:
  cluster-api:
    anyController: false
    finalizers:
    - '*'
    groups:
    - cluster.x-k8s.io
    - infrastructure.cluster.x-k8s.io
    - controlplane.cluster.x-k8s.io
    - bootstrap.cluster.x-k8s.io
    - ipam.cluster.x-k8s.io
    - addons.cluster.x-k8s.io
    - vmware.infrastructure.cluster.x-k8s.io
    handover:
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires:
        group: cluster.x-k8s.io
        resource: clusters
        verb: delete
    resource: '*'
    restoreWhenAdding:
    - example.com/mine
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
    inject: false
    resource: machinedeployments
    restoreWhenAdding:
    - '*'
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
    inject: false
    resource: machinesets
    restoreWhenAdding:
    - '*'
    selector:
      matchExpressions:
      - key: topology.cluster.x-k8s.io/owned
        operator: Exists
selfTest:
  interval: 1m
  namespace: default
