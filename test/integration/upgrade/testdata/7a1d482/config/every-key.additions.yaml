backfill:
  deletions: true
  patchesPerSecond: 5
installation: topology-guard
rules:
  cluster-api:
    finalizers:
    - '*'
    groups:
    - cluster.x-k8s.io
    - infrastructure.cluster.x-k8s.io
    - anywhere.eks.amazonaws.com
    handover:
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires:
        group: cluster.x-k8s.io
        resource: clusters
        verb: delete
    mode: restore
    releasers:
    - system:serviceaccount:cap*:*
    - o'brien
    resource: '*'
  widgets:
    finalizers:
    - '*'
    groups:
    - example.com
    - example.org
    mode: audit
    resource: '*'
