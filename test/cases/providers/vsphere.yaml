label: infrastructure-vsphere
refusals: ["ServerFaultCode: Cannot complete login due to an incorrect user name or password."]
objects:
  - {kind: VSphereCluster, spec: {identityRef: {kind: VSphereClusterIdentity, name: prod}}}
  - {kind: VSphereVM, spec: {server: vcenter.test, biosUUID: u-1}, orphans: ["vsphere://u-1"], lists: govc find -u=vcenter.test}
  - {kind: VSphereClusterIdentity, in: none, spec: {secretName: keys}, neededBy: [VSphereCluster/prod]}
  - {kind: Secret, name: keys, in: manager, neededBy: [VSphereCluster/prod]}
  - {kind: Machine, spec: {failureDomain: prod, infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereMachine, name: prod}}}
  - {kind: VSphereDeploymentZone, in: none, spec: {failureDomain: prod}, neededBy: [Machine/prod]}
  - {kind: VSphereFailureDomain, in: none, neededBy: [Machine/prod]}
