{{/* What all entries have in common. Takes a dict: root, path and caBundle. */}}
{{- define "topology-guard.entry" -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
matchPolicy: Equivalent
clientConfig:
  service:
    name: {{ include "topology-guard.fullname" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
    path: {{ .path | quote }}
    port: 443
  {{- with .caBundle }}
  caBundle: {{ quote . }}
  {{- end }}
{{- with .root.Values.webhook.namespaceSelector }}
namespaceSelector: {{ toJson . }}
{{- end }}
{{- end -}}

{{/* An entry of a rule. Takes the same dict with rule, role and operations added. */}}
{{- define "topology-guard.ruleEntry" -}}
{{- $resources := list .rule.resource -}}
{{- /* Unlike a custom resource's, a built-in kind's status can change finalizers. */ -}}
{{- if or (not (contains "." .rule.group)) (hasSuffix ".k8s.io" .rule.group) -}}
{{- $resources = append $resources (print .rule.resource "/status") -}}
{{- end -}}
{{- if and (eq .rule.group "") (eq .rule.resource "namespaces") -}}
{{- $resources = append $resources "namespaces/finalize" -}}
{{- end -}}
{{ include "topology-guard.entry" . }}
timeoutSeconds: {{ .root.Values.webhook.timeoutSeconds }}
rules:
  - apiGroups: [{{ toJson .rule.group }}]
    apiVersions: ["*"]
    resources: {{ toJson $resources }}
    operations: {{ toJson .operations }}
{{- with .rule.selector }}
objectSelector: {{ toJson . }}
{{- end }}
matchConditions:
  # One expression, as the API server evaluates every condition even after one is false.
  - name: {{ .role }}
    expression: |- {{- include (print "topology-guard.cel." .role) .rule | nindent 6 }}
{{- end -}}
