---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AcmeMachineTemplate
metadata:
  labels:
    cluster.x-k8s.io/cluster-name: prod
    topology.cluster.x-k8s.io/owned: ""
  name: leaked
  namespace: guard-4
spec: {}
