# Set the URL of your copy of this repository, and your image. Flux has not been run with it.
# A commit that removes a folder can prune your Clusters and their guard together, so neither object here is ever pruned.
# To uninstall, delete the HelmRelease by hand.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  namespace: flux-system
  name: topology-guard
  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}
spec:
  interval: 1h
  url: https://git.example.com/topology-guard
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  namespace: flux-system
  name: topology-guard
  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}
spec:
  interval: 1h
  releaseName: topology-guard
  targetNamespace: topology-guard
  # So that the helm commands which doctor prints find the release.
  storageNamespace: topology-guard
  install: {createNamespace: true}
  test: {enable: true}
  chart:
    spec:
      chart: charts/topology-guard
      sourceRef: {kind: GitRepository, name: topology-guard}
  values:
    image: {repository: registry.example.com/topology-guard}
