{{- include "topology-guard.prepare" . }}
{{- if eq .Values.tls.source "certManager" }}
{{- $fullname := include "topology-guard.fullname" . }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- /* The label keeps a rule that injects into Secrets away from these. */}}
{{- $secretTemplate := dict "labels" (dict "app.kubernetes.io/name" (include "topology-guard.name" .)) }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" (print $fullname "-ca") }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "topology-guard.metadata" (dict "root" . "suffix" "-selfsigned") }}
spec:
  selfSigned: {}
---
# A long-lived CA, so that renewing the serving certificate never races with the injection of a new bundle.
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "topology-guard.metadata" (dict "root" . "suffix" "-ca") }}
spec:
  isCA: true
  commonName: {{ $fullname }}-ca
  secretName: {{ $fullname }}-ca
  secretTemplate: {{ toJson $secretTemplate }}
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $fullname }}-selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "topology-guard.metadata" (dict "root" . "suffix" "-ca") }}
spec:
  ca: {secretName: {{ $fullname }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "topology-guard.metadata" (dict "root" .) }}
spec:
  secretName: {{ include "topology-guard.secretName" . | quote }}
  secretTemplate: {{ toJson $secretTemplate }}
  dnsNames: [{{ include "topology-guard.host" . | quote }}]
  usages: [digital signature, server auth]
  duration: {{ .Values.tls.certManager.duration }}
  renewBefore: {{ .Values.tls.certManager.renewBefore }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
