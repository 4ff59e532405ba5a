{{/* The service's config file. Binaries of 0.1.0 read it too, and refuse a key that they do not know. */}}
{{- define "topology-guard.config" -}}
{{- $config := pick .Values "mode" "releasers" -}}
{{- $_ := set $config "backfill" (pick .Values.backfill "enabled" "stuckAfter") -}}
{{- $_ = set $config "expectations" (pick .Values.expectations "enabled" "window" "resources") -}}
{{- $_ = set $config "events" (pick .Values.events "enabled") -}}
{{- $_ = set $config "rules" dict -}}
{{- range $name, $rule := include "topology-guard.enabledRules" . | fromJson -}}
{{- if not (include "topology-guard.isWide" $rule) }}{{ $_ := set $config.rules $name $rule }}{{ end -}}
{{- end -}}
{{- $_ = set $config "namespaceSelector" (.Values.webhook.namespaceSelector | default dict) -}}
{{- toYaml $config | trim -}}
{{- end -}}

{{/* The second file, for every key that is newer than those, and the rules that use one. */}}
{{- define "topology-guard.additions" -}}
{{- $additions := dict "installation" (include "topology-guard.fullname" .) "backfill" (dict "deletions" true "patchesPerSecond" (.Values.backfill.patchesPerSecond | default 20 | int)) "rules" dict -}}
{{- range $name, $rule := include "topology-guard.enabledRules" . | fromJson -}}
{{- if include "topology-guard.isWide" $rule }}{{ $_ := set $additions.rules $name $rule }}{{ end -}}
{{- end -}}
{{- if .Values.selfTest.enabled -}}
{{- $_ := set $additions "selfTest" (dict "interval" .Values.selfTest.interval "namespace" (include "topology-guard.namespace" .)) -}}
{{- end -}}
{{- toYaml $additions | trim -}}
{{- end -}}

{{/* internal/config computes the same. */}}
{{- define "topology-guard.digest" -}}
{{- print (include "topology-guard.config" .) "\n" (include "topology-guard.additions" .) | sha256sum | trunc 12 -}}
{{- end -}}
