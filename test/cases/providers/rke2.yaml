label: control-plane-rke2
objects:
  - {kind: RKE2ControlPlane, spec: {privateRegistriesConfig: {configs: {registry: {authSecret: {name: pull}}}}}}
  - {kind: Secret, name: pull}
