{{- include "topology-guard.prepare" . }}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "topology-guard.metadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels: {{- include "topology-guard.selectorLabels" $ | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
---
{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "topology-guard.metadata" (dict "root" $ "labels" .labels) }}
spec:
  {{- $target := printf "job=%q,namespace=%q" (include "topology-guard.fullname" $) (include "topology-guard.namespace" $) }}
  {{- $spec := $.Files.Get "files/alerts.yaml" | replace "$TARGET" $target | fromYaml }}
  {{- $runbook := .runbookURL | default "docs/troubleshooting.md" }}
  {{- range (first $spec.groups).rules }}
  {{- $_ := set .annotations "runbook_url" (print $runbook "#" (lower .alert)) }}
  {{- end }}
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
---
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "topology-guard.metadata" (dict "root" $ "suffix" "-dashboard" "labels" .labels) }}
data:
  topology-guard.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
