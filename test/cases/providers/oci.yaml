label: infrastructure-oci
refusals: ["Http Status Code: 401. Error Code: NotAuthenticated"]
objects:
  - {kind: OCICluster, spec: {identityRef: {kind: OCIClusterIdentity, name: prod}, networkSpec: {vcn: {id: vcn-1}}}, orphans: [vcn-1]}
  - {kind: OCIManagedControlPlane, group: infrastructure.cluster.x-k8s.io, spec: {id: ocid1.cluster.1}, orphans: [ocid1.cluster.1]}
  - {kind: OCIClusterIdentity, spec: {principalSecret: {name: keys, namespace: VAULT}}, neededBy: [OCICluster/prod]}
  - {kind: Secret, name: keys, in: vault, neededBy: [OCICluster/prod]}
