# HyperShift. Not tried on that product: run topology-guard doctor before you rely on it.
# Layer it over openshift.yaml, for the service CA:  -f openshift.yaml -f hypershift.yaml
releasers:
  # One manager runs in each hosted control plane's namespace. Whoever can make a ServiceAccount of this name in a
  # matching namespace becomes a releaser, so keep the pattern as narrow as your namespaces allow.
  - system:serviceaccount:clusters-*:cluster-api
# The default rules cover only ClusterClass topologies. These cover the other MachineSets and MachineDeployments.
rules:
  machinesets-core: {enabled: true}
  machinedeployments-core: {enabled: true}
