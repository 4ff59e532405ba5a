{{- $fullname := include "topology-guard.fullname" . }}
{{- $rules := include "topology-guard.rules" . | fromJson }}
{{- $annotations := deepCopy (.Values.webhook.annotations | default dict) }}
{{- $caBundle := "" }}
{{- if eq .Values.tls.source "certManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $fullname) }}
{{- else if eq .Values.tls.source "secret" }}
{{- $caBundle = nospace (.Values.tls.caBundle | default "") }}
{{- else }}
{{- /* The Secret is made here because the entries need the same CA, and each template would generate its own. */}}
{{- $secretName := include "topology-guard.secretName" . }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $secretName }}
{{- $data := pick ($existing.data | default dict) "ca.crt" "tls.crt" "tls.key" }}
{{- if ne (len $data) 3 }}
{{- $ca := genCA (print $fullname "-ca") 3650 }}
{{- $cert := genSignedCert $fullname nil (list (include "topology-guard.host" .)) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
{{ include "topology-guard.metadata" (dict "root" . "name" $secretName) }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- $common := dict "root" . "caBundle" $caBundle }}
{{- /* The label and the annotation are how the command-line tools find the installation. */}}
{{- $_ := set $annotations "topology-guard.io/config" (printf "%s/%s" .Release.Namespace $fullname) }}
{{- $metadata := dict "root" . "clusterScoped" true "annotations" $annotations "labels" (dict "topology-guard.io/installation" "true") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "topology-guard.metadata" $metadata }}
webhooks:
{{- range $name, $rule := $rules }}
{{- if ne $rule.mode "audit" }}
  - name: {{ $name }}.mutate.topology-guard.io
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- include "topology-guard.ruleEntry" (merge (dict "rule" $rule "role" "mutate" "path" (print "/mutate/" $name) "operations" (list "CREATE" "UPDATE")) $common) | nindent 4 }}
{{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "topology-guard.metadata" $metadata }}
webhooks:
{{- $digest := include "topology-guard.digest" . }}
{{- range $name, $rule := $rules }}
{{- $audit := eq $rule.mode "audit" }}
  - name: {{ $name }}.guard.topology-guard.io
    failurePolicy: {{ ternary "Ignore" "Fail" $audit }}
    {{- include "topology-guard.ruleEntry" (merge (dict "rule" $rule "role" "guard" "path" (print "/validate/" $name) "operations" (ternary (list "CREATE" "UPDATE") (list "UPDATE") $audit)) $common) | nindent 4 }}
  - name: {{ $name }}.witness.topology-guard.io
    failurePolicy: Ignore
    {{- include "topology-guard.ruleEntry" (merge (dict "rule" $rule "role" "witness" "path" (printf "/witness/%s/%s" $name $digest) "operations" (list "UPDATE")) $common) | nindent 4 }}
{{- end }}
{{- if and .Values.expectations.enabled .Values.expectations.resources }}
  - name: observer.topology-guard.io
    failurePolicy: Ignore
    # The observer answers at once, so a replica that hangs need not delay a delete for long.
    timeoutSeconds: {{ min 2 .Values.webhook.timeoutSeconds }}
    {{- include "topology-guard.entry" (merge (dict "path" "/observe") $common) | nindent 4 }}
    objectSelector:
      matchLabels: {topology-guard.io/expected: "true"}
    rules:
    {{- range .Values.expectations.resources }}
      - apiGroups: [{{ .group | default "" | toJson }}]
        apiVersions: ["*"]
        resources: [{{ toJson .resource }}]
        operations: [DELETE]
    {{- end }}
{{- end }}
