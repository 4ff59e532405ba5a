# What the service uses when it has no --config. A test keeps it equal to the chart's defaults.
mode: restore
releasers:
  - system:serviceaccount:capi-system:capi-manager
rules:
  machinesets:
    group: cluster.x-k8s.io
    resource: machinesets
    selector: &topology
      matchExpressions: [{key: topology.cluster.x-k8s.io/owned, operator: Exists}]
    finalizers: [machineset.topology.cluster.x-k8s.io]
    restoreWhenAdding: ["*"]
    handover: &move
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires: {verb: delete, group: cluster.x-k8s.io, resource: clusters}
  machinedeployments:
    group: cluster.x-k8s.io
    resource: machinedeployments
    selector: *topology
    finalizers: [machinedeployment.topology.cluster.x-k8s.io]
    restoreWhenAdding: ["*"]
    handover: *move
  cluster-api:
    groups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io,
             bootstrap.cluster.x-k8s.io, ipam.cluster.x-k8s.io, addons.cluster.x-k8s.io,
             vmware.infrastructure.cluster.x-k8s.io, rke.cattle.io, rke-machine.cattle.io]
    resource: "*"
    finalizers: ["*"]
    anyController: true
    restoreWhenAdding: [machineset.topology.cluster.x-k8s.io, machinedeployment.topology.cluster.x-k8s.io]
    handover: *move
backfill:
  enabled: true
  stuckAfter: 30m
  patchesPerSecond: 20
  deletions: false # The chart turns it on, as it also grants the right to list Clusters and Machines.
expectations:
  enabled: true
  window: 10m
  resources:
    - {group: "", resource: pods}
    - {group: cluster.x-k8s.io, resource: machines}
    - {group: cluster.x-k8s.io, resource: machinesets}
events:
  enabled: true
deletionOrder:
  mode: "off" # The chart turns it on, as it also grants the rights to read the providers' objects.
  secrets: false
  groups: [infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io, vmware.infrastructure.cluster.x-k8s.io,
           rke.cattle.io, rke-machine.cattle.io]
