{{- if .Values.helmTest.enabled }}
{{- $fullname := include "topology-guard.fullname" . }}
{{- $subject := dict "kind" "ServiceAccount" "name" (include "topology-guard.serviceAccountName" .) "namespace" .Release.Namespace }}
{{- /* doctor runs as the service, and borrows these read-only rights for as long as the test takes. */}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $metadata := dict "root" . "suffix" "-doctor" "annotations" $hook }}
{{- range $kind := list "ClusterRole" "Role" }}
{{- $_ := set $metadata "clusterScoped" (eq $kind "ClusterRole") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "topology-guard.metadata" $metadata }}
rules:
  {{- if eq $kind "ClusterRole" }}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ quote $fullname }}], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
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
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $fullname }}-doctor}
subjects: [{{ toJson $subject }}]
---
{{- end }}
# It stays after the test, for its log. Its component label keeps it out of the Service.
apiVersion: v1
kind: Pod
{{ include "topology-guard.metadata" (dict "root" . "suffix" "-doctor" "labels" (dict "app.kubernetes.io/component" "test")
  "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation")) }}
spec:
  {{- include "topology-guard.podSpec" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: doctor
      {{- include "topology-guard.container" . | nindent 6 }}
      args: [doctor, --installation={{ $fullname }}]
{{- end }}
