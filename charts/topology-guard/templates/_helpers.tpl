{{- define "topology-guard.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Cut at 52 characters, which leaves room for the suffixes below. */}}
{{- define "topology-guard.fullname" -}}
{{- $name := include "topology-guard.name" . -}}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- .Values.fullnameOverride | default $derived | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "topology-guard.selectorLabels" -}}
app.kubernetes.io/name: {{ include "topology-guard.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: webhook
{{- end -}}

{{- define "topology-guard.labels" -}}
{{- $standard := dict
  "app.kubernetes.io/version" .Chart.AppVersion
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._") -}}
{{- merge (include "topology-guard.selectorLabels" . | fromYaml) (.Values.commonLabels | default dict) $standard | toYaml -}}
{{- end -}}

{{/*
The metadata of one object. Takes a dict: root, and optionally suffix, name, labels, annotations and clusterScoped.
*/}}
{{- define "topology-guard.metadata" -}}
metadata:
  name: {{ .name | default (print (include "topology-guard.fullname" .root) (.suffix | default "")) | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- merge (dict) (.labels | default dict) (include "topology-guard.labels" .root | fromYaml) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "topology-guard.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "topology-guard.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "topology-guard.secretName" -}}
{{- ternary .Values.tls.secretName (print (include "topology-guard.fullname" .) "-tls") (eq .Values.tls.source "secret") -}}
{{- end -}}

{{/* The name that the API server verifies. */}}
{{- define "topology-guard.host" -}}
{{- include "topology-guard.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "topology-guard.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* What the service's pods and the test's pod have in common. */}}
{{- define "topology-guard.podSpec" -}}
serviceAccountName: {{ include "topology-guard.serviceAccountName" . | quote }}
securityContext: {{ .Values.podSecurityContext | default dict | toJson }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with index $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "topology-guard.container" -}}
image: {{ include "topology-guard.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{ .Values.securityContext | default dict | toJson }}
resources: {{ .Values.resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* The enabled rules as JSON, each with its group, mode and releasers filled in. */}}
{{- define "topology-guard.rules" -}}
{{- $rules := dict -}}
{{- range $name, $rule := .Values.rules -}}
{{- if dig "enabled" true $rule -}}
{{- $full := omit $rule "enabled" -}}
{{- range $key, $default := dict "group" "" "mode" $.Values.mode "releasers" $.Values.releasers -}}
{{- if not (hasKey $full $key) }}{{ $_ := set $full $key $default }}{{ end -}}
{{- end -}}
{{- $_ := set $rules $name $full -}}
{{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/* The service's config file. */}}
{{- define "topology-guard.config" -}}
{{- $config := pick .Values "mode" "releasers" "backfill" "expectations" "events" -}}
{{- $_ := set $config "rules" (include "topology-guard.rules" . | fromJson) -}}
{{- $_ = set $config "namespaceSelector" (.Values.webhook.namespaceSelector | default dict) -}}
{{- toYaml $config | trim -}}
{{- end -}}

{{/* internal/config computes the same. */}}
{{- define "topology-guard.digest" -}}
{{- include "topology-guard.config" . | sha256sum | trunc 12 -}}
{{- end -}}
