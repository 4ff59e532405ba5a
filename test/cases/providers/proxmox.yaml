label: infrastructure-proxmox
objects:
  - {kind: ProxmoxCluster, spec: {credentialsRef: {name: keys}}}
  - {kind: ProxmoxMachine, spec: {virtualMachineID: 104}, orphans: [vm/104]}
  - {kind: Secret, name: keys, neededBy: [ProxmoxCluster/prod]}
