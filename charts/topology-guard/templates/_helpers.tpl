{{/* The chart's name, as a label value. .Chart.Name is a subchart's alias, which may have capitals and underscores anywhere. */}}
{{- define "topology-guard.name" -}}
{{- regexReplaceAll "[^-A-Za-z0-9_.]" (.Values.nameOverride | default .Chart.Name) "-" | trunc 63 | trimAll "-_." | default "topology-guard" -}}
{{- end -}}

{{/*
The name of the installation, cut at 52 characters to leave room for the suffixes. It names a Service, so it must be a
DNS label that starts with a letter. A name that has to be changed for that gets a hash, so that a.b and a-b stay apart.
*/}}
{{- define "topology-guard.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- $wanted := .Values.fullnameOverride | default $derived -}}
{{- $cut := $wanted | trunc 52 | trimSuffix "-" -}}
{{- if regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" $cut -}}
{{- $cut -}}
{{- else -}}
{{- $valid := regexReplaceAll "[^a-z0-9]+" (lower $wanted) "-" | trimAll "-" -}}
{{- ternary $valid (print "guard-" $valid) (regexMatch "^[a-z]" $valid) | trunc 45 | trimSuffix "-" }}-{{ sha256sum $wanted | trunc 6 -}}
{{- end -}}
{{- end -}}

{{- define "topology-guard.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace -}}
{{- end -}}

{{- define "topology-guard.selectorLabels" -}}
app.kubernetes.io/name: {{ include "topology-guard.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: webhook
{{- end -}}

{{- define "topology-guard.labels" -}}
{{- $standard := dict
  "app.kubernetes.io/version" (.Chart.AppVersion | replace "+" "_")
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
  namespace: {{ include "topology-guard.namespace" .root | quote }}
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

{{/* A parent chart's image values as JSON, from either of the usual spellings. */}}
{{- define "topology-guard.globalImage" -}}
{{- $global := .Values.global | default dict -}}
{{- $nested := ternary $global.image dict (kindIs "map" $global.image) -}}
{{- toJson (dict "registry" ($global.imageRegistry | default $nested.registry) "pullSecrets" ($global.imagePullSecrets | default $nested.pullSecrets)) -}}
{{- end -}}

{{/* The image's reference. A global registry takes the place of the one in image.repository. */}}
{{- define "topology-guard.image" -}}
{{- $repository := .Values.image.repository -}}
{{- with (include "topology-guard.globalImage" . | fromJson).registry -}}
{{- $repository = print (toString . | trimSuffix "/") "/" (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") -}}
{{- end -}}
{{- with .Values.image -}}
{{- $repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* What the service's pods and the test's pod have in common. */}}
{{- define "topology-guard.podSpec" -}}
{{- $secrets := list -}}
{{- range concat ((include "topology-guard.globalImage" . | fromJson).pullSecrets | default list) (.Values.imagePullSecrets | default list) -}}
{{- $name := . }}{{ if kindIs "map" . }}{{ $name = .name }}{{ end -}}
{{- $secrets = append $secrets (dict "name" (include "topology-guard.text" (list $name "imagePullSecrets"))) -}}
{{- end -}}
securityContext: {{ .Values.podSecurityContext | default dict | toJson }}
{{- with uniq $secrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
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

{{/* RBAC rules to read each rule's objects, and to patch them if it injects. A rule with a wildcard gets none. */}}
{{- define "topology-guard.backfillRights" -}}
{{- if .Values.backfill.enabled }}
{{- range include "topology-guard.rules" . | fromJson }}
{{- if not (include "topology-guard.isWildcard" .) }}
- apiGroups: {{ toJson .groups }}
  resources: [{{ toJson .resource }}]
  verbs: [list, watch{{ if and .inject (ne .mode "audit") }}, patch{{ end }}]
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
