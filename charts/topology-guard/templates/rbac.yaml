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
  {{- if ne .Values.deletionOrder.mode "off" }}
  # To see what still needs an object that is being deleted.
  - apiGroups: {{ include "topology-guard.providerGroups" . }}
    resources: ["*"]
    verbs: [get, list, watch]
  # To see an object's owners and its Cluster, a Cluster's machines, the Clusters in a namespace, and the objects of a CRD.
  - apiGroups: {{ include "topology-guard.allGroups" . }}
    resources: ["*"]
    verbs: [get, list]
  # To see whether an object's namespace is being deleted.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  {{- if .Values.events.enabled }}
  # To warn whoever unprotects a Cluster that a tool is waiting to delete it.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  {{- end }}
  # To find a kind's provider, and the namespace of its manager, where a cluster-scoped identity keeps its Secret.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  {{- if .Values.deletionOrder.secrets }}
  - apiGroups: {{ (.Files.Get "files/known.yaml" | fromYaml).operators | toJson }}
    resources: ["*"]
    verbs: [get, list, watch]
  {{- end }}
  {{- end }}
  {{- if .Values.backfill.enabled }}
  {{- include "topology-guard.backfillRights" . | nindent 2 }}
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines]
    verbs: [list, watch]
  - {apiGroups: {{ include "topology-guard.providerGroups" . }}, resources: ["*"], verbs: [list]}
  # Backfill stops, and an alert fires, when the off switch deletes this.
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
