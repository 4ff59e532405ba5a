apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSClusterStaticIdentity
metadata: {name: ${NAME}}
spec: {secretRef: ${NAME}-keys, allowedNamespaces: {list: [${NAME}]}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata: {namespace: ${NAME}, name: prod}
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
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: ${NAME}, name: prod}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSCluster, name: prod}
  ${CONTROL_PLANE}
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
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: prod}
