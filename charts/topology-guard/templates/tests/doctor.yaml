{{- include "topology-guard.prepare" . }}
{{- if .Values.helmTest.enabled }}
{{- $fullname := include "topology-guard.fullname" . }}
# It stays after the test, for its log. Its component label keeps it out of the Service.
apiVersion: v1
kind: Pod
{{ include "topology-guard.metadata" (dict "root" . "suffix" "-doctor" "labels" (dict "app.kubernetes.io/component" "test")
  "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation")) }}
spec:
  serviceAccountName: {{ $fullname }}-test
  {{- include "topology-guard.podSpec" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: doctor
      {{- include "topology-guard.container" . | nindent 6 }}
      args: [doctor, --installation={{ $fullname }}]
{{- end }}
