{{- include "topology-guard.prepare" . }}
apiVersion: v1
kind: Service
{{ include "topology-guard.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  selector: {{- include "topology-guard.selectorLabels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
