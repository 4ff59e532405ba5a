# The defaults of rules.cluster-api, which values.yaml explains. They are kept apart because Helm would merge them into
# a rule of that name that a user had before this one shipped.
mode: audit
groups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io,
         bootstrap.cluster.x-k8s.io, ipam.cluster.x-k8s.io, addons.cluster.x-k8s.io,
         vmware.infrastructure.cluster.x-k8s.io]
resource: "*"
finalizers: ["*"]
releasers: ["system:serviceaccount:*:*"]
handover:
  annotation: clusterctl.cluster.x-k8s.io/delete-for-move
  requires: {verb: delete, group: cluster.x-k8s.io, resource: clusters}
