# OpenShift, with its service CA. Not tried on that product: run topology-guard doctor before you rely on it.
releasers:
  - system:serviceaccount:openshift-cluster-api:capi-manager
tls:
  source: secret
  secretName: topology-guard-serving
service:
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: topology-guard-serving
webhook:
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
