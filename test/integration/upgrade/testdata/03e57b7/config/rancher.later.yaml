deletionOrder:
  groups:
  - infrastructure.cluster.x-k8s.io
  - controlplane.cluster.x-k8s.io
  - vmware.infrastructure.cluster.x-k8s.io
  mode: audit
  secrets: false
