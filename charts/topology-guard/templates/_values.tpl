{{/*
Tidies .Values in place. Every template starts with it, as Helm promises no order. helm upgrade --reuse-values does not
add a newer chart's defaults, so a template must also work without any value that format version 1 lacked.
*/}}
{{- define "topology-guard.prepare" -}}
{{- $own := omit .Values "global" "rules" -}}
{{- include "topology-guard.tidy" (list $own false "") -}}
{{- range $key, $value := $own }}{{ $_ := set $.Values $key $value }}{{ end -}}
{{- $selfTest := .Values.selfTest | default dict -}}
{{- $_ := set .Values "selfTest" (dict "enabled" (dig "enabled" true $selfTest) "interval" (dig "interval" "1m" $selfTest)) -}}
{{- if not (hasKey $own "controllers") -}}
{{- $_ = set .Values "controllers" (.Files.Get "files/known.yaml" | fromYaml).controllers -}}
{{- end -}}
{{- $order := .Values.deletionOrder | default dict -}}
{{- $followed := ternary "audit" "deny" (eq .Values.mode "audit") -}}
{{- $_ = set .Values "deletionOrder" (dict "mode" (dig "mode" $followed $order | default "off") "secrets" (dig "secrets" true $order)) -}}
{{- $selector := dig "selector" dict (.Values.protection | default dict) | default (include "topology-guard.byLabel" . | fromYaml) -}}
{{- $_ = set .Values "protection" (dict "selector" $selector) -}}
{{- if not (kindIs "map" .Values.rules) -}}
{{- fail "rules: the key has no value, which would switch every rule off. Remove it to keep the defaults, or set rules.NAME.enabled to false" -}}
{{- end -}}
{{- range $name, $rule := .Values.rules -}}
{{- if kindIs "map" $rule -}}
{{- include "topology-guard.tidy" (list $rule false (printf "rules.%s." $name)) -}}
{{- else -}}
{{- $_ := unset $.Values.rules $name -}}
{{- end -}}
{{- end -}}
{{- if hasKey .Values.rules "cluster-api" -}}
{{- include "topology-guard.completeClusterAPI" (list . (get .Values.rules "cluster-api")) -}}
{{- end -}}
{{- end -}}

{{/* The default of protection.selector. internal/deletes has the same. */}}
{{- define "topology-guard.byLabel" -}}
matchExpressions:
  - {key: topology-guard.io/protect, operator: Exists}
  - {key: topology-guard.io/protect, operator: NotIn, values: ["false", "no", "0"]}
{{- end -}}

{{/* Whether protection.selector is that default: "true", or nothing. Takes the root. */}}
{{- define "topology-guard.protectsByLabel" -}}
{{- if deepEqual .Values.protection.selector (include "topology-guard.byLabel" . | fromYaml) }}true{{ end -}}
{{- end -}}

{{/* Fills in the defaults of rules.cluster-api. Takes (list root rule). */}}
{{- define "topology-guard.completeClusterAPI" -}}
{{- $rule := last . -}}
{{- /* Values of format version 1 may have a rule of the user's own by this name. Such a rule names one resource. */ -}}
{{- $isUsersOwn := and $rule.resource $rule.finalizers (not $rule.groups) (not (include "topology-guard.isWildcard" $rule)) -}}
{{- if not $isUsersOwn -}}
{{- $defaults := (first .).Files.Get "files/cluster-api.yaml" | fromYaml -}}
{{- if hasKey $rule "group" }}{{ $_ := unset $defaults "groups" }}{{ end -}}
{{- if hasKey $rule "releasers" }}{{ $_ := unset $defaults "anyController" }}{{ end -}}
{{- range $key, $default := $defaults -}}
{{- if not (hasKey $rule $key) }}{{ $_ := set $rule $key $default }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
Where Kubernetes wants text, it undoes the typing of --set and YAML. It drops nulls and the empty collections that the
API server would drop, so that what is rendered is what is stored. Takes (list map isText path).
*/}}
{{- define "topology-guard.tidy" -}}
{{- $map := index . 0 -}}
{{- $textKeys := list "annotation" "annotations" "commonLabels" "controllers" "extraArgs" "finalizers" "fullnameOverride" "image" "issuerRef"
  "key" "labels" "limits" "matchLabels" "name" "nameOverride" "namespaceOverride" "namespaces" "nodeSelector" "podAnnotations"
  "podLabels" "priorityClassName" "releasers" "requests" "restoreWhenAdding" "secretName" "topologyKey" "value" "values" -}}
{{- range $key, $value := $map -}}
{{- $isText := or (index $ 1) (has $key $textKeys) -}}
{{- $path := print (index $ 2) $key -}}
{{- if kindIs "invalid" $value -}}
  {{- $_ := unset $map $key -}}
{{- else if kindIs "map" $value -}}
  {{- include "topology-guard.tidy" (list $value $isText (print $path ".")) -}}
  {{- if and (not $value) (has $key (list "limits" "matchLabels" "requests")) }}{{ $_ := unset $map $key }}{{ end -}}
{{- else if kindIs "slice" $value -}}
  {{- $items := list -}}
  {{- range $item := $value -}}
    {{- if kindIs "map" $item -}}
      {{- include "topology-guard.tidy" (list $item false (print $path "[].")) -}}
    {{- else if $isText -}}
      {{- $item = include "topology-guard.text" (list $item $path) -}}
    {{- end -}}
    {{- $items = append $items $item -}}
  {{- end -}}
  {{- $_ := set $map $key $items -}}
  {{- /* For these, an empty list is not the same as none. */ -}}
  {{- if not (or $items (has $key (list "controllers" "releasers" "resources" "restoreWhenAdding"))) }}{{ $_ := unset $map $key }}{{ end -}}
{{- else if $isText -}}
  {{- $_ := set $map $key (include "topology-guard.text" (list $value $path)) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* A scalar as it was typed. Helm reads every number in a values file as a float. Takes (list scalar path). */}}
{{- define "topology-guard.text" -}}
{{- $value := first . -}}
{{- if and (kindIs "float64" $value) (eq $value (floor $value)) -}}
{{- if ge $value 9007199254740992.0 }}{{ fail (printf "%s: Helm has rounded this long number; put it in quotes" (last .)) }}{{ end -}}
{{- int64 $value -}}
{{- else -}}
{{- toString $value -}}
{{- end -}}
{{- end -}}
