apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podsets.example.topology-guard.io
spec:
  group: example.topology-guard.io
  names: {kind: PodSet, plural: podsets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [replicas, image]
              properties:
                replicas: {type: integer, minimum: 0}
                image: {type: string, minLength: 1}
