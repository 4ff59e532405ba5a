label: infrastructure-other
refusals: [failed to authenticate]
noRefusals: ["failed to authenticate: dial tcp: i/o timeout"]
objects:
  - {kind: OtherCluster, spec: {credentialsRef: {name: keys}, vpc: {id: vpc-1}, image: {id: image-1}}, orphans: [maybe vpc-1]}
  - {kind: OtherMachine, spec: {userDataSecret: {name: boot}}, orphans: [any machine named after prod]}
  - {kind: Secret, name: keys, neededBy: [OtherCluster/prod]}
  - {kind: Secret, name: boot}
  # Only the label of its CRD tells that this finalizer is its provider's.
  - {kind: PlainNetwork, finalizer: other.test/cleanup, spec: {credentialsRef: {name: network-keys}}, orphans: [any resource named after prod]}
  - {kind: Secret, name: network-keys, neededBy: [PlainNetwork/prod]}
