{{- /*
The identity of helm test's pod. These are no hooks, because helm test --logs wants a pod for each test hook, and prints
its log once for each.
*/}}
{{- include "topology-guard.prepare" . }}
{{- if .Values.helmTest.enabled }}
{{- $fullname := include "topology-guard.fullname" . }}
{{- $subject := dict "kind" "ServiceAccount" "name" (print $fullname "-test") "namespace" (include "topology-guard.namespace" .) }}
apiVersion: v1
kind: ServiceAccount
{{ include "topology-guard.metadata" (dict "root" . "suffix" "-test") }}
{{- range $kind := list "ClusterRole" "Role" }}
{{- $metadata := dict "root" $ "suffix" "-test" "clusterScoped" (eq $kind "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "topology-guard.metadata" $metadata }}
rules:
  {{- if eq $kind "ClusterRole" }}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ quote $fullname }}], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list]}
  # To tell whether a provider's manager would be taken for a tool.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- include "topology-guard.backfillRights" $ | nindent 2 }}
  {{- range $name := list "machinesets" "machinedeployments" }}
  {{- with get (include "topology-guard.rules" $ | fromJson) $name }}
  # To try a strip, as a dry run.
  - {apiGroups: {{ toJson .groups }}, resources: [{{ toJson .resource }}], verbs: [list{{ if ne .mode "audit" }}, patch{{ end }}]}
  {{- end }}
  {{- end }}
  {{- else }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ quote $fullname }}], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "topology-guard.secretName" $ | quote }}], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ quote $fullname }}], verbs: [get]}
  - {apiGroups: [cert-manager.io], resources: [certificates], resourceNames: [{{ quote $fullname }}], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "topology-guard.metadata" $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $fullname }}-test}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
