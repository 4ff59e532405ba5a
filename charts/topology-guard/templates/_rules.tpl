{{/* Whether a rule covers every resource or every finalizer: "true", or nothing. Takes the rule. */}}
{{- define "topology-guard.isWildcard" -}}
{{- if or (eq .resource "*") (has "*" .finalizers) }}true{{ end -}}
{{- end -}}

{{/*
The enabled rules as JSON, as the service is to read them. A rule that injects into a kind of which the Helm release itself
has objects leaves those out: a finalizer on them would hang a rollout, an uninstall or the off switch.
*/}}
{{- define "topology-guard.enabledRules" -}}
{{- $builtIn := (.Files.Get "files/built-in.yaml" | fromYaml).groups -}}
{{- $rules := dict -}}
{{- $mistakes := list -}}
{{- range $name, $written := .Values.rules -}}
{{- if dig "enabled" true $written -}}
{{- $rule := omit (deepCopy $written) "enabled" -}}
{{- if not $rule.groups }}{{ $_ := merge $rule (dict "group" "") }}{{ end -}}
{{- if and $rule.groups $rule.group -}}
  {{- $mistakes = append $mistakes (printf "rules.%s.groups: set group or groups, not both" $name) -}}
{{- end -}}
{{- if and $rule.inject (include "topology-guard.isWildcard" $rule) -}}
  {{- $mistakes = append $mistakes (printf "rules.%s.inject: a rule with * cannot inject; name its resource and its finalizers" $name) -}}
{{- end -}}
{{- $own := dict -}}
{{- range $group := ternary ($rule.groups | default (list $rule.group)) list (eq (toString $rule.inject) "true") -}}
  {{- range $i, $finalizer := $rule.finalizers -}}
    {{- if and (get $builtIn $group) (not (or (contains "/" $finalizer) (has $finalizer (list "*" "kubernetes" "orphan" "foregroundDeletion")))) -}}
      {{- $mistakes = append $mistakes (printf "rules.%s.finalizers[%d]: Kubernetes refuses %q on %s, so injecting it would make every write fail. Give it a domain, as in example.com/name" $name $i $finalizer $rule.resource) -}}
    {{- end -}}
  {{- end -}}
  {{- if eq (print $group "/" $rule.resource) "/namespaces" -}}
    {{- $_ := set $own "kubernetes.io/metadata.name" (include "topology-guard.namespace" $) -}}
  {{- else if or (hasKey $builtIn $group) (has $group (list "cert-manager.io" "monitoring.coreos.com")) -}}
    {{- $_ := set $own "app.kubernetes.io/name" (include "topology-guard.name" $) -}}
  {{- end -}}
  {{- if eq (print $group "/" $rule.resource) "/secrets" -}}
    {{- $_ := set $own "name" $.Release.Name }}{{/* Helm's record of the release. */ -}}
  {{- end -}}
{{- end -}}
{{- range $key, $value := $own -}}
  {{- $selector := $rule.selector | default dict -}}
  {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) (dict "key" $key "operator" "NotIn" "values" (list $value))) -}}
  {{- $_ = set $rule "selector" $selector -}}
{{- end -}}
{{- $_ := set $rules $name $rule -}}
{{- end -}}
{{- end -}}
{{- with uniq $mistakes }}{{ fail (join "\n" .) }}{{ end -}}
{{- toJson $rules -}}
{{- end -}}

{{/*
The enabled rules as JSON, for the templates. Each has its groups, mode and releasers filled in, and two more keys: roles,
which are its webhooks that can ever act, and rank.
*/}}
{{- define "topology-guard.rules" -}}
{{- $rules := include "topology-guard.enabledRules" . | fromJson -}}
{{- range $name, $rule := $rules -}}
{{- range $key := list "mode" "releasers" -}}
{{- if not (hasKey $rule $key) }}{{ $_ := set $rule $key (index $.Values $key) }}{{ end -}}
{{- end -}}
{{- $_ := set $rule "groups" ($rule.groups | default (list $rule.group)) -}}
{{- $roles := list "guard" -}}
{{- if ne $rule.mode "audit" }}{{ $roles = append $roles "witness" }}{{ end -}}
{{- $repairsInDeny := or $rule.inject $rule.restoreWhenAdding -}}
{{- if or (eq $rule.mode "restore") (and (eq $rule.mode "deny") $repairsInDeny) }}{{ $roles = append $roles "mutate" }}{{ end -}}
{{- $_ = set $rule "roles" $roles -}}
{{- $_ = set $rule "rank" (include "topology-guard.rank" (list $name $rule)) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/*
A rule's sort key. A rule for any finalizer gives way to each rule that sorts before it, as in pkg/policy. "false" sorts
before "true", so the narrower rule comes first. Takes (list name rule).
*/}}
{{- define "topology-guard.rank" -}}
{{- $rule := last . -}}
{{- $anyFinalizer := has "*" $rule.finalizers -}}
{{- $anyResource := eq $rule.resource "*" -}}
{{- $anyObject := not (or (dig "selector" "matchLabels" nil $rule) (dig "selector" "matchExpressions" nil $rule)) -}}
{{- $groupCount := printf "%03d" (len $rule.groups) -}}
{{- $onlyAudits := eq $rule.mode "audit" -}}
{{- list $anyFinalizer $anyResource $anyObject $groupCount $onlyAudits (first .) | join " " -}}
{{- end -}}

{{/* Whether two rules have a resource in common: "true", or nothing. Takes (list rule rule). */}}
{{- define "topology-guard.overlap" -}}
{{- $resources := list (first .).resource (last .).resource -}}
{{- $groups := concat (first .).groups (last .).groups -}}
{{- if and (or (has "*" $resources) (eq (len (uniq $resources)) 1)) (lt (len (uniq $groups)) (len $groups)) }}true{{ end -}}
{{- end -}}

{{/* The most mutating webhooks that one write under a rule may call. Takes (list rules rule). */}}
{{- define "topology-guard.mutators" -}}
{{- $counts := dict "*" 0 -}}
{{- range first . -}}
{{- if and (has "mutate" .roles) (include "topology-guard.overlap" (list . (last $))) -}}
{{- $_ := set $counts .resource (get $counts .resource | default 0 | add1) -}}
{{- end -}}
{{- end -}}
{{- $named := 0 -}}
{{- range omit $counts "*" }}{{ $named = max $named . }}{{ end -}}
{{- add (get $counts "*") $named -}}
{{- end -}}

{{/* Whether a rule injects into a built-in kind with no label to opt in by: "true", or nothing. Takes (list root rule). */}}
{{- define "topology-guard.injectsEverywhere" -}}
{{- $rule := last . -}}
{{- $builtIn := ((first .).Files.Get "files/built-in.yaml" | fromYaml).groups -}}
{{- $optIn := dig "selector" "matchLabels" dict $rule -}}
{{- range dig "selector" "matchExpressions" list $rule }}{{ $optIn = or $optIn (has .operator (list "In" "Exists")) }}{{ end -}}
{{- range $rule.groups }}{{ if and $rule.inject (not $optIn) (hasKey $builtIn .) }}true{{ end }}{{ end -}}
{{- end -}}
