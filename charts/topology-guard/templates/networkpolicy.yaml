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
      from: {{ .Values.networkPolicy.webhookFrom | default list | toJson }}
    - ports: [{port: {{ .Values.metrics.port }}}]
      from: {{ .Values.networkPolicy.metricsFrom | default list | toJson }}
{{- end }}
