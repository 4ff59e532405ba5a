label: infrastructure-nutanix
objects:
  - {kind: NutanixCluster, spec: {prismCentral: {credentialRef: {kind: Secret, name: keys}}}}
  - {kind: NutanixMachine, status: {vmUUID: u-1}, orphans: ["nutanix://u-1"]}
  - {kind: Secret, name: keys, neededBy: [NutanixCluster/prod]}
