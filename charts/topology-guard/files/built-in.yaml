# What the chart knows of Kubernetes' own kinds. test/integration/chart holds it against a real API server.

# Each built-in group, and whether its kinds refuse a finalizer that has no "/". internal/config has the same.
groups:
  "": true
  admissionregistration.k8s.io: false
  apiextensions.k8s.io: false
  apiregistration.k8s.io: false
  apps: true
  autoscaling: true
  batch: true
  certificates.k8s.io: true
  coordination.k8s.io: false
  discovery.k8s.io: true
  events.k8s.io: true
  flowcontrol.apiserver.k8s.io: true
  networking.k8s.io: true
  node.k8s.io: false
  policy: false
  rbac.authorization.k8s.io: true
  resource.k8s.io: true
  scheduling.k8s.io: true
  storage.k8s.io: true
  storagemigration.k8s.io: true

# The subresources through which a write can change finalizers, by group/resource. A custom resource has none.
subresources:
  /namespaces: [status, finalize]
  /nodes: [status]
  /persistentvolumeclaims: [status]
  /persistentvolumes: [status]
  /pods: [status]
  /replicationcontrollers: [status]
  /resourcequotas: [status]
  /services: [status]
  apiextensions.k8s.io/customresourcedefinitions: [status]
  apps/daemonsets: [status]
  apps/deployments: [status]
  apps/replicasets: [status]
  apps/statefulsets: [status]
  autoscaling/horizontalpodautoscalers: [status]
  batch/cronjobs: [status]
  batch/jobs: [status]
  certificates.k8s.io/certificatesigningrequests: [status, approval]
  networking.k8s.io/ingresses: [status]
  policy/poddisruptionbudgets: [status]
