apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereClusterTemplate
metadata: {namespace: ${NAME}, name: prod}
spec:
  template:
    spec: {server: "${SERVER}", identityRef: ${LOGIN}, controlPlaneEndpoint: {host: 192.0.2.1, port: 6443}}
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
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata: {namespace: ${NAME}, name: prod}
spec: {template: {spec: {kubeadmConfigSpec: {files: [{path: /etc/token, content: ${SECRET}}]}}}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {namespace: ${NAME}, name: prod}
spec: {template: {spec: {files: [{path: /etc/token, content: ${SECRET}}]}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {namespace: ${NAME}, name: prod}
spec:
  infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: VSphereClusterTemplate, name: prod}}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: prod}
    machineInfrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: VSphereMachineTemplate, name: prod}}
  workers:
    machineDeployments:
      - class: worker
        bootstrap: {templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: prod}}
        infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: VSphereMachineTemplate, name: prod}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: ${NAME}, name: prod}
spec:
  topology:
    classRef: {name: prod}
    version: v1.34.0
    controlPlane: {replicas: 1}
    workers: {machineDeployments: [{class: worker, name: md-0, replicas: 2}]}
