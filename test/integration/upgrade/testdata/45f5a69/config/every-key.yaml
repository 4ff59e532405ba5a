backfill:
  enabled: false
  stuckAfter: 1h30m
events:
  enabled: false
expectations:
  enabled: true
  resources:
  - group: batch
    resource: jobs
  window: 90s
mode: deny
namespaceSelector:
  matchLabels:
    fleet: prod
releasers:
- system:serviceaccount:capi-*:capi-manager
- o'brien
rules:
  backups:
    finalizers:
    - example.com/backup
    - example.com/index
    group: ""
    handover:
      annotation: example.com/moving
      requires:
        resource: namespaces
        verb: delete
    mode: audit
    releasers:
    - backup
    resource: persistentvolumeclaims
    selector:
      matchExpressions:
      - key: tier
        operator: NotIn
        values:
        - scratch
      matchLabels:
        backup: required
  machines:
    finalizers:
    - machine.cluster.x-k8s.io
    group: cluster.x-k8s.io
    handover:
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires:
        group: cluster.x-k8s.io
        resource: clusters
        verb: delete
    mode: deny
    releasers:
    - system:serviceaccount:capi-*:capi-manager
    - o'brien
    resource: machines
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
    mode: restore
    releasers: []
    resource: machinesets
    selector:
      matchExpressions:
      - key: topology.cluster.x-k8s.io/owned
        operator: Exists
  widgets:
    finalizers:
    - widget.example.com
    group: example.com
    inject: true
    mode: deny
    releasers:
    - system:serviceaccount:capi-*:capi-manager
    - o'brien
    resource: widgets
