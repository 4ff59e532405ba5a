{{/*
The enabled rules as JSON, as the service is to read them. A rule that injects into a kind of which the release itself
has objects leaves those out: a finalizer on them would hang a rollout, an uninstall or the off switch.
*/}}
{{- define "topology-guard.enabledRules" -}}
{{- $builtIn := (.Files.Get "files/built-in.yaml" | fromYaml).groups -}}
{{- $rules := dict -}}
{{- $mistakes := list -}}
{{- range $name, $written := .Values.rules -}}
{{- if dig "enabled" true $written -}}
{{- $rule := merge (omit (deepCopy $written) "enabled") (dict "group" "") -}}
{{- if and $rule.inject (get $builtIn $rule.group) -}}
  {{- range $i, $finalizer := $rule.finalizers -}}
    {{- if not (or (contains "/" $finalizer) (has $finalizer (list "kubernetes" "orphan" "foregroundDeletion"))) -}}
      {{- $mistakes = append $mistakes (printf "rules.%s.finalizers[%d]: Kubernetes refuses %q on %s, so injecting it would make every write fail. Give it a domain, as in example.com/name" $name $i $finalizer $rule.resource) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and $rule.inject (or (hasKey $builtIn $rule.group) (has $rule.group (list "cert-manager.io" "monitoring.coreos.com"))) -}}
  {{- $own := dict "app.kubernetes.io/name" (include "topology-guard.name" $) -}}
  {{- if eq (print $rule.group "/" $rule.resource) "/namespaces" -}}
    {{- $own = dict "kubernetes.io/metadata.name" (include "topology-guard.namespace" $) -}}
  {{- else if eq (print $rule.group "/" $rule.resource) "/secrets" -}}
    {{- $_ := set $own "name" $.Release.Name }}{{/* Helm's record of the release. */ -}}
  {{- end -}}
  {{- $selector := $rule.selector | default dict -}}
  {{- range $key, $value := $own -}}
    {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) (dict "key" $key "operator" "NotIn" "values" (list $value))) -}}
  {{- end -}}
  {{- $_ := set $rule "selector" $selector -}}
{{- end -}}
{{- $_ := set $rules $name $rule -}}
{{- end -}}
{{- end -}}
{{- with $mistakes }}{{ fail (join "\n" .) }}{{ end -}}
{{- toJson $rules -}}
{{- end -}}

{{/* The same, each with its mode and releasers filled in. */}}
{{- define "topology-guard.rules" -}}
{{- $rules := include "topology-guard.enabledRules" . | fromJson -}}
{{- range $rule := $rules -}}
{{- range $key := list "mode" "releasers" -}}
{{- if not (hasKey $rule $key) }}{{ $_ := set $rule $key (index $.Values $key) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/* Whether a rule injects into a built-in kind with no label to opt in by: "true", or nothing. Takes (list root rule). */}}
{{- define "topology-guard.injectsEverywhere" -}}
{{- $rule := last . -}}
{{- $optIn := dig "selector" "matchLabels" dict $rule -}}
{{- range dig "selector" "matchExpressions" list $rule }}{{ $optIn = or $optIn (has .operator (list "In" "Exists")) }}{{ end -}}
{{- if and $rule.inject (not $optIn) (hasKey ((first .).Files.Get "files/built-in.yaml" | fromYaml).groups $rule.group) }}true{{ end -}}
{{- end -}}

{{/* The service's config file. Binaries of 0.1.0 read it too, and refuse a key that they do not know. */}}
{{- define "topology-guard.config" -}}
{{- $config := pick .Values "mode" "releasers" -}}
{{- $_ := set $config "backfill" (pick .Values.backfill "enabled" "stuckAfter") -}}
{{- $_ = set $config "expectations" (pick .Values.expectations "enabled" "window" "resources") -}}
{{- $_ = set $config "events" (pick .Values.events "enabled") -}}
{{- $_ = set $config "rules" (include "topology-guard.enabledRules" . | fromJson) -}}
{{- $_ = set $config "namespaceSelector" (.Values.webhook.namespaceSelector | default dict) -}}
{{- toYaml $config | trim -}}
{{- end -}}

{{/* The second file, for every key that is newer than those. */}}
{{- define "topology-guard.additions" -}}
{{- toYaml (dict "installation" (include "topology-guard.fullname" .)) | trim -}}
{{- end -}}

{{/* internal/config computes the same. */}}
{{- define "topology-guard.digest" -}}
{{- print (include "topology-guard.config" .) "\n" (include "topology-guard.additions" .) | sha256sum | trunc 12 -}}
{{- end -}}
