# All that the controller needs. Bind it to the identity that runs it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podset-controller
rules:
  - apiGroups: [example.topology-guard.io]
    resources: [podsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  # For receipts. expectations.WithoutReceipts does without it.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
