{{/* The service's config file. */}}
{{- define "topology-guard.config" -}}
{{- $config := pick .Values "mode" "releasers" "controllers" -}}
{{- $_ := set $config "installation" (include "topology-guard.fullname" .) -}}
{{- $_ = set $config "rules" (include "topology-guard.enabledRules" . | fromJson) -}}
{{- $_ = set $config "namespaceSelector" (.Values.webhook.namespaceSelector | default dict) -}}
{{- $backfill := dict "deletions" true "patchesPerSecond" (.Values.backfill.patchesPerSecond | default 20 | int) -}}
{{- $_ = set $config "backfill" (merge $backfill (pick .Values.backfill "enabled" "stuckAfter")) -}}
{{- $_ = set $config "expectations" (pick .Values.expectations "enabled" "window" "resources") -}}
{{- $_ = set $config "events" (pick .Values.events "enabled") -}}
{{- $groups := include "topology-guard.providerGroups" . | fromJsonArray -}}
{{- $_ = set $config "deletionOrder" (merge (dict "groups" $groups) .Values.deletionOrder) -}}
{{- $_ = set $config "protection" .Values.protection -}}
{{- if .Values.selfTest.enabled -}}
{{- $_ = set $config "selfTest" (dict "interval" .Values.selfTest.interval "namespace" (include "topology-guard.namespace" .)) -}}
{{- end -}}
{{- toYaml $config | trim -}}
{{- end -}}

{{/* The API groups in which a provider's cluster, control plane or identity may be, as JSON. */}}
{{- define "topology-guard.providerGroups" -}}
{{- $groups := (.Files.Get "files/cluster-api.yaml" | fromYaml).groups -}}
{{- $groups = concat $groups (dig "cluster-api" "groups" list .Values.rules) -}}
{{- $builtIn := (.Files.Get "files/built-in.yaml" | fromYaml).groups -}}
{{- $groups = without $groups "cluster.x-k8s.io" "bootstrap.cluster.x-k8s.io" "ipam.cluster.x-k8s.io" "addons.cluster.x-k8s.io" -}}
{{- /* The service may read every kind in these groups, so Kubernetes' own are left out. */ -}}
{{- range keys $builtIn }}{{ $groups = without $groups . }}{{ end -}}
{{- uniq $groups | toJson -}}
{{- end -}}

{{/* The API groups in which deletes are checked, as JSON: Cluster API's own, and the providers'. */}}
{{- define "topology-guard.allGroups" -}}
{{- $own := list "cluster.x-k8s.io" "bootstrap.cluster.x-k8s.io" "ipam.cluster.x-k8s.io" "addons.cluster.x-k8s.io" -}}
{{- concat $own (include "topology-guard.providerGroups" . | fromJsonArray) | toJson -}}
{{- end -}}

{{/* The digest of the config file. internal/config computes the same. */}}
{{- define "topology-guard.digest" -}}
{{- include "topology-guard.config" . | sha256sum | trunc 12 -}}
{{- end -}}
