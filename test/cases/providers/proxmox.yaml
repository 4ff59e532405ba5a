label: infrastructure-proxmox
objects:
  - {kind: ProxmoxCluster, spec: {credentialsRef: {name: keys}}}
  - {kind: ProxmoxMachine, spec: {virtualMachineID: 104}, orphans: []} # That number may be another machine's by now.
  - {kind: Secret, name: keys, neededBy: [ProxmoxCluster/prod]}
