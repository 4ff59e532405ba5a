{{- include "topology-guard.prepare" . }}
{{- $rules := include "topology-guard.rules" . | fromJson }}
{{- $account := include "topology-guard.serviceAccountName" . }}
{{- $receipts := and .Values.expectations.enabled .Values.expectations.resources }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "topology-guard.metadata" (dict "root" . "name" $account "annotations" .Values.serviceAccount.annotations) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "topology-guard.metadata" (dict "root" . "clusterScoped" true) }}
rules:
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if or .Values.events.enabled $receipts }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create{{ if .Values.events.enabled }}, patch{{ end }}]
  {{- end }}
  {{- range $receipts | default list }}
  - apiGroups: [{{ .group | default "" | toJson }}]
    resources: [{{ toJson .resource }}]
    verbs: [get]
  {{- end }}
  {{- if .Values.backfill.enabled }}
  {{- include "topology-guard.backfillRights" . | nindent 2 }}
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines]
    verbs: [list, watch]
  # Backfill stops when the off switch deletes this.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "topology-guard.fullname" . | quote }}]
    verbs: [get]
  {{- if .Values.webhook.namespaceSelector }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "topology-guard.metadata" (dict "root" . "clusterScoped" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "topology-guard.fullname" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ include "topology-guard.namespace" . | quote }}}
{{- if .Values.selfTest.enabled }}
---
# RBAC cannot say that the self-test is only a dry run. Nothing acts on a PodTemplate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "topology-guard.metadata" (dict "root" .) }}
rules:
  - {apiGroups: [""], resources: [podtemplates], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "topology-guard.metadata" (dict "root" .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "topology-guard.fullname" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ include "topology-guard.namespace" . | quote }}}
{{- end }}
