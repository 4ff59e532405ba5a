apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereFailureDomain
metadata: {name: ${NAME}}
spec:
  region: {name: region, type: Datacenter, tagCategory: regions}
  zone: {name: zone, type: ComputeCluster, tagCategory: zones}
  topology: {datacenter: DC0, computeCluster: DC0_C0, datastore: LocalDS_0}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereDeploymentZone
metadata: {name: ${NAME}}
spec: {server: "${SERVER}", failureDomain: ${NAME}, placementConstraint: {resourcePool: /DC0/host/DC0_C0/Resources}}
