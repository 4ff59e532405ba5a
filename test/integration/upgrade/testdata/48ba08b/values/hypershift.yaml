# HyperShift. Not tried on that product: run topology-guard doctor before you rely on it.
# Layer it over openshift.yaml, for the rules and the service CA:  -f openshift.yaml -f hypershift.yaml
#
# hypershift destroy cluster --force strips finalizers as the person who runs it, and is refused.
# Set mode=audit for that.
#
# HyperShift's operator strips the machines of a cluster whose credentials are invalid, which orphans them. If its role
# names every API group it is refused, and topology-guard release ends such a deletion and lists what is left. To let it
# strip, add system:serviceaccount:hypershift:operator below.

# These pass whatever their permissions. A list replaces the one beneath it, so OpenShift's own are repeated.
releasers:
  - system:serviceaccount:openshift-cluster-api:capi-manager
  - system:serviceaccount:openshift-cluster-api:capi-controllers
  # One manager runs in each hosted control plane's namespace. Whoever can make a ServiceAccount of this name in a
  # matching namespace becomes a releaser, so keep the pattern as narrow as your namespaces allow.
  - system:serviceaccount:clusters-*:cluster-api
