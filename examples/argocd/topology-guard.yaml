# Set the URL of your copy of this repository, and your image. Argo CD has not been run with it.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  namespace: argocd
  name: topology-guard
  # A commit that removes a folder can prune your Clusters and their guard together, so a parent Application leaves this one.
  # Give it no resources-finalizer either: its delete would then take the webhooks along.
  annotations: {argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}
spec:
  project: default
  destination: {server: https://kubernetes.default.svc, namespace: topology-guard}
  source:
    repoURL: https://git.example.com/topology-guard
    targetRevision: main
    path: charts/topology-guard
    helm:
      releaseName: topology-guard
      valuesObject:
        image: {repository: registry.example.com/topology-guard}
        # Argo CD runs no helm test. It renders with no cluster, so do not set tls.source to helm.
        helmTest: {enabled: false}
  syncPolicy:
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
