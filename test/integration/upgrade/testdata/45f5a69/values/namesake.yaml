# A rule of the user's own, under a name that a shipped rule has since taken.
rules:
  cluster-api: {group: cluster.x-k8s.io, resource: machinepools, finalizers: [machinepool.cluster.x-k8s.io]}
