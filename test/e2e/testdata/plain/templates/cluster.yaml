# A Cluster with no ClusterClass, for kubectl and Helm alike. kubectl deletes in this order, which is the worst.
apiVersion: v1
kind: Secret
metadata: {name: prod-credentials, labels: {clusterctl.cluster.x-k8s.io/move: ""}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: TestCluster
metadata: {name: prod}
spec: {network: true, secretRef: {name: prod-credentials}}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: TestControlPlane
metadata: {name: prod}
spec: {version: v1.33.0}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: TestMachineTemplate
metadata: {name: prod}
spec: {template: {spec: {size: small}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: prod}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: TestCluster, name: prod}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: TestControlPlane, name: prod}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: prod-md-0}
spec:
  clusterName: prod
  replicas: 2
  selector: {matchLabels: {pool: md-0}}
  template:
    metadata: {labels: {pool: md-0}}
    spec:
      clusterName: prod
      bootstrap: {dataSecretName: none}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: TestMachineTemplate, name: prod}
