# Set your image, and then from the top of the checkout, with Helm 3:
#   kubectl kustomize --enable-helm --load-restrictor=LoadRestrictionsNone examples/kustomize | kubectl apply --server-side -f -
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml]
helmGlobals: {chartHome: ../../charts}
helmCharts:
  - name: topology-guard
    releaseName: topology-guard
    # It must be here. A top-level namespace moves the objects, but not the name in the certificate.
    namespace: topology-guard
    valuesInline:
      image: {repository: registry.example.com/topology-guard}
      helmTest: {enabled: false}
