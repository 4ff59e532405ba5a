label: control-plane-k0sproject-k0smotron
objects:
  - kind: K0smotronControlPlane
    spec: {remoteHostCluster: {kubeconfigRef: {name: host, namespace: VAULT}}, mounts: [{secret: {secretName: mounted}}]}
    orphans: [any hosted control plane named after prod]
  - {kind: RemoteMachine, spec: {providerID: "remote-machine://a.test:22"}, orphans: ["remote-machine://a.test:22"], lists: k0s status}
  - {kind: Secret, name: host, in: vault, neededBy: [K0smotronControlPlane/prod]}
  - {kind: Secret, name: mounted}
