backfill:
  deletions: true
  patchesPerSecond: 20
installation: topology-guard
rules:
  cluster-api:
    finalizers:
    - '*'
    groups:
    - cluster.x-k8s.io
    - infrastructure.cluster.x-k8s.io
    - controlplane.cluster.x-k8s.io
    - bootstrap.cluster.x-k8s.io
    - ipam.cluster.x-k8s.io
    - addons.cluster.x-k8s.io
    handover:
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires:
        group: cluster.x-k8s.io
        resource: clusters
        verb: delete
    mode: audit
    releasers:
    - system:serviceaccount:*:*
    resource: '*'
selfTest:
  interval: 1m
  namespace: default
