apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereCluster
metadata: {namespace: ${NAME}, name: prod}
spec: {server: "${SERVER}", identityRef: ${LOGIN}, controlPlaneEndpoint: {host: 192.0.2.1, port: 6443}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: ${NAME}, name: prod}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereCluster, name: prod}
  ${CONTROL_PLANE}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata: {namespace: ${NAME}, name: prod}
spec:
  template:
    spec:
      template: DC0_H0_VM0
      cloneMode: fullClone
      datacenter: DC0
      datastore: LocalDS_0
      resourcePool: /DC0/host/DC0_C0/Resources
      powerOffMode: hard
      network: {devices: [{networkName: VM Network, dhcp4: true}]}
---
apiVersion: v1
kind: Secret
metadata: {namespace: ${NAME}, name: prod-bootstrap, labels: {cluster.x-k8s.io/cluster-name: prod}}
stringData: {value: ${SECRET}, format: cloud-config}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {namespace: ${NAME}, name: prod-md-0}
spec:
  clusterName: prod
  replicas: 2
  selector: {matchLabels: {pool: md-0}}
  template:
    metadata: {labels: {pool: md-0}}
    spec:
      clusterName: prod
      bootstrap: {dataSecretName: prod-bootstrap}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereMachineTemplate, name: prod}
      ${ZONE}
