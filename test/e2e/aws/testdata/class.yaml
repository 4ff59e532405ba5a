apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSClusterStaticIdentity
metadata: {name: ${NAME}}
spec: {secretRef: ${NAME}-keys, allowedNamespaces: {list: [${NAME}]}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSClusterTemplate
metadata: {namespace: ${NAME}, name: prod}
spec:
  template:
    spec:
      region: us-east-1
      sshKeyName: ""
      identityRef: {kind: AWSClusterStaticIdentity, name: ${NAME}}
      controlPlaneLoadBalancer: {loadBalancerType: nlb}
      network:
        vpc: {availabilityZoneUsageLimit: 1}
        # moto fails on the default rule for IP-in-IP.
        cni: {cniIngressRules: [{description: bgp, protocol: tcp, fromPort: 179, toPort: 179}]}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: {namespace: ${NAME}, name: prod}
spec:
  template:
    spec: {instanceType: t3.large, sshKeyName: "", ami: {id: ${IMAGE}}, cloudInit: {insecureSkipSecretsManager: true}}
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
  infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSClusterTemplate, name: prod}}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: prod}
    machineInfrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: prod}}
  workers:
    machineDeployments:
      - class: worker
        bootstrap: {templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: prod}}
        infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: prod}}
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
