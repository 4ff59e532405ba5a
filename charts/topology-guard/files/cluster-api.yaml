# The defaults of rules.cluster-api, which values.yaml explains. They are kept apart because Helm would merge them into
# a user's own rule of that name, and because one depends on what the user has set.
groups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io,
         bootstrap.cluster.x-k8s.io, ipam.cluster.x-k8s.io, addons.cluster.x-k8s.io,
         vmware.infrastructure.cluster.x-k8s.io, rke.cattle.io, rke-machine.cattle.io]
resource: "*"
finalizers: ["*"]
anyController: true
restoreWhenAdding: [machineset.topology.cluster.x-k8s.io, machinedeployment.topology.cluster.x-k8s.io]
handover:
  annotation: clusterctl.cluster.x-k8s.io/delete-for-move
  requires: {verb: delete, group: cluster.x-k8s.io, resource: clusters}
