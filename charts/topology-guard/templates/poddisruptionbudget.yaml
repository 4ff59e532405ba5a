{{- include "topology-guard.prepare" . }}
{{- with .Values.podDisruptionBudget }}
{{- if .enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "topology-guard.metadata" (dict "root" $) }}
spec:
  {{- if hasKey . "minAvailable" }}
  minAvailable: {{ toJson .minAvailable }}
  {{- else }}
  maxUnavailable: {{ toJson .maxUnavailable }}
  {{- end }}
  # A broken replica must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "topology-guard.selectorLabels" $ | nindent 6 }}
{{- end }}
{{- end }}
