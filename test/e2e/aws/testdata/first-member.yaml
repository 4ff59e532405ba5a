# Its first Machine never joins, as moto boots nothing. By then it has made the keys.
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata: {namespace: ${NAME}, name: prod}
spec:
  replicas: 1
  version: v1.34.0
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: prod}
  kubeadmConfigSpec:
    files: [{path: /etc/token, content: ${SECRET}}]
