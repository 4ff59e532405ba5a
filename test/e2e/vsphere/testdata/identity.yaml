apiVersion: v1
kind: Secret
metadata: {namespace: capv-system, name: ${NAME}-login}
stringData: {username: made-up, password: ${SECRET}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereClusterIdentity
metadata: {name: ${NAME}}
spec: {secretName: ${NAME}-login, allowedNamespaces: {selector: {matchLabels: {kubernetes.io/metadata.name: ${NAME}}}}}
