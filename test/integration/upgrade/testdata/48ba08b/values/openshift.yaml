# OpenShift, with its service CA. Not tried on that product: run topology-guard doctor before you rely on it.
rules:
  # Its Cluster API has ClusterTopology off, so these would protect nothing.
  machinesets: {enabled: false}
  machinedeployments: {enabled: false}
# These pass whatever their permissions. The second removes finalizers from the paused mirrors of the migration from the Machine API.
releasers:
  - system:serviceaccount:openshift-cluster-api:capi-manager
  - system:serviceaccount:openshift-cluster-api:capi-controllers
tls:
  source: secret
  secretName: topology-guard-serving
service:
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: topology-guard-serving
webhook:
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
