{{- /* Both roles are bound to nobody. */}}
{{- include "topology-guard.prepare" . }}
{{- $rules := include "topology-guard.rules" . | fromJson }}
{{- range $role := list "-release" "-oncall" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "topology-guard.metadata" (dict "root" $ "suffix" $role "clusterScoped" true) }}
rules:
  # To find the installed rules.
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "topology-guard.fullname" $ | quote }}], verbs: [get]}
  {{- range $rules }}
  - {apiGroups: {{ toJson .groups }}, resources: [{{ print .resource "/finalizers" | toJson }}], verbs: [release]}
  {{- end }}
  {{- if eq $role "-oncall" }}
  # All else that why, scan and release need.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list]}
  - {apiGroups: [""], resources: [events, namespaces], verbs: [get, list]}
  # Further evidence. Without it, why says what it went without.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
  - {apiGroups: [""], resources: [services, pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: {{ ($.Files.Get "files/known.yaml" | fromYaml).operators | toJson }}, resources: ["*"], verbs: [get, list]}
  # For doctor, and for the kubectl describe that why prints. Nothing acts on a PodTemplate, which doctor creates in a dry run.
  - {apiGroups: [""], resources: [podtemplates], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [cert-manager.io], resources: [certificates], verbs: [get]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [get]}
  {{- range merge (dict "" ($.Files.Get "files/cluster-api.yaml" | fromYaml)) $rules }}
  - {apiGroups: {{ toJson .groups }}, resources: [{{ toJson .resource }}], verbs: [get, list, patch]}
  {{- end }}
  {{- end }}
{{- end }}
