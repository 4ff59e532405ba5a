label: infrastructure-metal3
objects:
  - {kind: BareMetalHost, group: metal3.io, spec: {bmc: {address: "ipmi://192.0.2.7", credentialsName: bmc}}, orphans: ["ipmi://192.0.2.7"]}
  - {kind: Secret, name: bmc, neededBy: [BareMetalHost/prod]}
