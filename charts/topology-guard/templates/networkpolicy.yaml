{{- include "topology-guard.prepare" . }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "topology-guard.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "topology-guard.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.webhook.port }}}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: {{ .Values.metrics.port }}}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
