{{- include "topology-guard.prepare" . }}
apiVersion: v1
kind: ConfigMap
{{ include "topology-guard.metadata" (dict "root" .) }}
data:
  config.yaml: | {{- include "topology-guard.config" . | nindent 4 }}
