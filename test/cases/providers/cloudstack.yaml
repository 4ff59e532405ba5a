label: infrastructure-cloudstack
objects:
  - {kind: CloudStackCluster, spec: {failureDomains: [{acsEndpoint: {name: keys, namespace: VAULT}, zone: {network: {id: shared}}}]}}
  - {kind: CloudStackMachine, spec: {instanceID: "7"}, orphans: ["cloudstack:///7"], lists: cmk list virtualmachines keyword=prod}
  - {kind: Secret, name: keys, in: vault, neededBy: [CloudStackCluster/prod]}
