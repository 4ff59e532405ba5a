# Its CRDs have no provider label.
objects:
  - kind: Amazonec2Machine
    group: rke-machine.cattle.io
    finalizer: wrangler.cattle.io/machine-provision-remove
    spec: {common: {cloudCredentialSecretName: "VAULT:cc-x7k2p"}}
    orphans: [any VM named after prod]
  - {kind: Secret, name: cc-x7k2p, in: vault, neededBy: [Amazonec2Machine/prod]}
  - {kind: Secret, name: cc-x7k2p}
