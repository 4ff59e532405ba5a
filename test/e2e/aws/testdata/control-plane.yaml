# Its etcd is external, as none can be reached here. So the control plane judges by the static pods alone.
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  namespace: ${NAME}
  name: prod
  annotations: {controlplane.cluster.x-k8s.io/skip-coredns: "", controlplane.cluster.x-k8s.io/skip-kube-proxy: ""}
spec:
  replicas: 2
  version: v1.34.0
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: prod}
  kubeadmConfigSpec:
    files: [{path: /etc/token, content: ${SECRET}}]
    clusterConfiguration:
      etcd:
        external: {endpoints: ["https://127.0.0.1:1"], caFile: /ca.crt, certFile: /tls.crt, keyFile: /tls.key}
