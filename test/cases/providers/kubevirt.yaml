label: infrastructure-kubevirt
objects:
  - {kind: KubevirtCluster, spec: {infraClusterSecretRef: {name: host}}, orphans: [any Service of the control plane named after prod]}
  - {kind: Secret, name: host, neededBy: [KubevirtCluster/prod]}
