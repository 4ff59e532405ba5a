backfill:
  deletions: true
  enabled: true
  patchesPerSecond: 20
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
    matchLabels:
      topology-guard.io/protect: "true"
releasers:
- system:serviceaccount:openshift-cluster-api:capi-manager
- system:serviceaccount:openshift-cluster-api:capi-controllers
rules:
  cluster-api:
    anyController: true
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
    - machineset.topology.cluster.x-k8s.io
    - machinedeployment.topology.cluster.x-k8s.io
selfTest:
  interval: 1m
  namespace: default
