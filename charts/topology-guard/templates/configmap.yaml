{{- include "topology-guard.prepare" . }}
apiVersion: v1
kind: ConfigMap
{{ include "topology-guard.metadata" (dict "root" .) }}
data:
  config.yaml: | {{- include "topology-guard.config" . | nindent 4 }}
  config.additions.yaml: | {{- include "topology-guard.additions" . | nindent 4 }}
  config.later.yaml: | {{- include "topology-guard.later" . | nindent 4 }}
