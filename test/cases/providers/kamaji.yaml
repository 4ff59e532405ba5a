label: control-plane-kamaji
objects:
  - kind: KamajiControlPlane
    spec: {deployment: {externalClusterReference: {kubeconfigSecretName: host, kubeconfigSecretNamespace: VAULT}}}
    orphans: [any hosted control plane named after prod]
  - {kind: Secret, name: host, in: vault, neededBy: [KamajiControlPlane/prod]}
  - {kind: Secret, name: host}
