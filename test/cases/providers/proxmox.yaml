label: infrastructure-proxmox
objects:
  - {kind: ProxmoxCluster, spec: {credentialsRef: {name: keys}}}
  - {kind: ProxmoxMachine, spec: {virtualMachineID: 104}, orphans: [any VM named after prod]} # That number may be another's by now.
  - {kind: Secret, name: keys, neededBy: [ProxmoxCluster/prod]}
