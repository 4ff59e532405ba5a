{{- include "topology-guard.prepare" . }}
{{- $fullname := include "topology-guard.fullname" . }}
{{- $key := printf "%s/%s" (include "topology-guard.namespace" .) $fullname }}
{{- $mutating := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" $fullname }}
{{- $validating := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" $fullname }}
{{- /* The label and these annotations are how the commands and backfill find the installation, and learn about it. */}}
{{- $annotations := dict "topology-guard.io/config" $key "topology-guard.io/digest" (include "topology-guard.digest" .) "topology-guard.io/tls-source" .Values.tls.source }}
{{- with splitList "/charts/" (trimSuffix "/templates" .Template.BasePath) | rest }}
{{- $_ := set $annotations "topology-guard.io/subchart" (join "." .) }}
{{- end }}
{{- $ca := "" }}
{{- if eq .Values.tls.source "certManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" $key }}
{{- with include "topology-guard.keptCA" (list . $validating) }}
{{- $ca = . }}
{{- $_ := set $annotations "topology-guard.io/keeps-bundle" "true" }}
{{- end }}
{{- else if eq .Values.tls.source "secret" }}
{{- $ca = nospace (.Values.tls.caBundle | default "") }}
{{- else }}
{{- /* The Secret is made here because the webhooks need the same CA, and each template would generate its own. */}}
{{- $data := include "topology-guard.helmCertificate" (list . $validating) | fromJson }}
{{- $ca = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
{{ include "topology-guard.metadata" (dict "root" . "name" (include "topology-guard.secretName" .)) }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- $annotations = merge $annotations (.Values.webhook.annotations | default dict) }}
{{- $mutatingEntries := include "topology-guard.entries" (dict "root" . "ca" $ca "live" $mutating "roles" (list "mutate") "others" (list "edits")) }}
{{- $validatingEntries := include "topology-guard.entries" (dict "root" . "ca" $ca "live" $validating "roles" (list "guard" "witness") "others" (list "observer" "order" "probe" "protect")) }}
{{- $_ := set $annotations "topology-guard.io/rendered" (include "topology-guard.rendered" (print $mutatingEntries $validatingEntries)) }}
{{- $metadata := dict "root" . "clusterScoped" true "annotations" $annotations "labels" (dict "topology-guard.io/installation" "true") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "topology-guard.metadata" $metadata }}
webhooks:
  {{- $mutatingEntries | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "topology-guard.metadata" $metadata }}
webhooks:
  {{- $validatingEntries | trim | nindent 2 }}
