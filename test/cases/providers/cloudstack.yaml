label: infrastructure-cloudstack
objects:
  - {kind: CloudStackCluster, spec: {failureDomains: [{acsEndpoint: {name: keys, namespace: VAULT}, zone: {network: {id: shared}}}]}}
  - {kind: CloudStackMachine, spec: {instanceID: "7"}, orphans: ["cloudstack:///7"], lists: cmk list virtualmachines keyword=prod}
  - {kind: CloudStackMachine, name: workers-x7k2p, spec: {instanceID: "8"}, orphans: ["cloudstack:///8"], lists: keyword=workers}
  - {kind: Secret, name: keys, in: vault, neededBy: [CloudStackCluster/prod]}
