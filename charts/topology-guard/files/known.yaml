# What the filters know of providers and products. A test holds each list to the service's own.

# The default of the value controllers.
controllers:
  # Providers, which some installations run with every permission.
  - system:serviceaccount:capi-kubeadm-bootstrap-system:*
  - system:serviceaccount:capi-kubeadm-control-plane-system:*
  - system:serviceaccount:capi-ipam-in-cluster-system:*
  - system:serviceaccount:capa-system:*
  - system:serviceaccount:capd-system:*
  - system:serviceaccount:capg-system:*
  - system:serviceaccount:capm3-system:*
  - system:serviceaccount:capo-system:*
  - system:serviceaccount:capv-system:*
  - system:serviceaccount:capz-system:*
  - system:serviceaccount:rke2-control-plane-system:*
  # The Cluster API operator.
  - system:serviceaccount:capi-operator-system:*
  # Rancher, and Turtles in its present and its former namespace.
  - system:serviceaccount:cattle-system:rancher
  - system:serviceaccount:cattle-turtles-system:*
  - system:serviceaccount:rancher-turtles-system:*
  # HyperShift's operator, and the two managers in the namespace of each hosted control plane.
  - system:serviceaccount:hypershift:operator
  - system:serviceaccount:*:capi-provider
  - system:serviceaccount:*:cluster-api

# A finalizer is a provider's if its name contains cluster.x-k8s.io, or one of these.
finalizers:
  - k0smotron.io/
  - kamaji.clastix.io/
  - wrangler.cattle.io/machine-provision
  - wrangler.cattle.io/rke-

# A workload cluster's keys are the Secrets that are called after their Cluster and one of these.
keySuffixes: [-ca, -etcd, -sa, -proxy, -apiserver-etcd-client, -cca, -peer-etcd, -token]

# The API groups of the operators that known providers work through, and whose objects name Secrets.
operators:
  - resources.azure.com
  - network.azure.com
  - containerservice.azure.com
  - kubernetesconfiguration.azure.com
  - metal3.io
  - k0smotron.io
