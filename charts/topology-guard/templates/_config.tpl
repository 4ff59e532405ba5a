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

{{/* The second file, for the keys that came with 0.2.0, and the rules that use one. */}}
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

{{/* The third file, for every key that is newer. The digest leaves it out, as binaries of 0.2.0 do not read it. */}}
{{- define "topology-guard.later" -}}
{{- $groups := include "topology-guard.providerGroups" . | fromJsonArray -}}
{{- dict "deletionOrder" (merge (dict "groups" $groups) .Values.deletionOrder) | toYaml | trim -}}
{{- end -}}

{{/* The API groups in which a provider's cluster, control plane or identity may be, as JSON. */}}
{{- define "topology-guard.providerGroups" -}}
{{- $groups := (.Files.Get "files/cluster-api.yaml" | fromYaml).groups -}}
{{- $groups = concat $groups (dig "cluster-api" "groups" list .Values.rules) -}}
{{- $builtIn := (.Files.Get "files/built-in.yaml" | fromYaml).groups -}}
{{- $groups = without $groups "cluster.x-k8s.io" "bootstrap.cluster.x-k8s.io" "ipam.cluster.x-k8s.io" "addons.cluster.x-k8s.io" -}}
{{- /* The service gets the right to read these, so never one of Kubernetes' own. */ -}}
{{- range keys $builtIn }}{{ $groups = without $groups . }}{{ end -}}
{{- uniq $groups | toJson -}}
{{- end -}}

{{/* internal/config computes the same. */}}
{{- define "topology-guard.digest" -}}
{{- print (include "topology-guard.config" .) "\n" (include "topology-guard.additions" .) | sha256sum | trunc 12 -}}
{{- end -}}
