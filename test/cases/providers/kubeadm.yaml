label: control-plane-kubeadm
objects:
  - {kind: KubeadmControlPlane, spec: {kubeadmConfigSpec: {files: [{contentFrom: {secret: {name: motd}}}]}}}
  - {kind: Secret, name: motd}
