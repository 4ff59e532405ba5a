{{/*
The Secret that the pods mount. Helm and cert-manager cannot take over each other's, so after a change of tls.source
the newcomer's name has a suffix.
*/}}
{{- define "topology-guard.secretName" -}}
{{- if eq .Values.tls.source "secret" -}}
{{- .Values.tls.secretName -}}
{{- else -}}
{{- $namespace := include "topology-guard.namespace" . -}}
{{- $byHelm := eq .Values.tls.source "helm" -}}
{{- $usual := print (include "topology-guard.fullname" .) "-tls" -}}
{{- $other := print $usual (ternary "-helm" "-cert-manager" $byHelm) -}}
{{- $found := lookup "v1" "Secret" $namespace $usual -}}
{{- $taken := and $found (ne $byHelm (hasKey (dig "metadata" "annotations" dict $found) "meta.helm.sh/release-name")) -}}
{{- if or $taken (lookup "v1" "Secret" $namespace $other) }}{{ $other }}{{ else }}{{ $usual }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The name that the API server verifies. */}}
{{- define "topology-guard.host" -}}
{{- include "topology-guard.fullname" . }}.{{ include "topology-guard.namespace" . }}.svc
{{- end -}}

{{/* The Secret of the CA that cert-manager made for this release, as JSON, if the webhooks trust it. Takes (list root liveValidatingConfiguration). */}}
{{- define "topology-guard.trustedCA" -}}
{{- $trusted := dig "clientConfig" "caBundle" "" ((last .).webhooks | default (list dict) | first) | b64dec -}}
{{- $secret := lookup "v1" "Secret" (include "topology-guard.namespace" (first .)) (print (include "topology-guard.fullname" (first .)) "-ca") -}}
{{- $ca := dig "data" "tls.crt" "" $secret | b64dec | trim -}}
{{- if and $ca (contains $ca $trusted) }}{{ toJson $secret }}{{ else }}{}{{ end -}}
{{- end -}}

{{/*
The Secret's data under tls.source helm, as JSON: what it has already, or a new certificate. If the webhooks trust the CA
that cert-manager made for this release, that CA signs it. Then the bundle, which cert-manager's injector co-owns, need
not change, and the old pods and the new are both trusted. Takes (list root liveValidatingConfiguration).
*/}}
{{- define "topology-guard.helmCertificate" -}}
{{- $root := first . -}}
{{- $fullname := include "topology-guard.fullname" $root -}}
{{- $namespace := include "topology-guard.namespace" $root -}}
{{- $existing := lookup "v1" "Secret" $namespace (include "topology-guard.secretName" $root) -}}
{{- $data := pick ($existing.data | default dict) "ca.crt" "tls.crt" "tls.key" -}}
{{- if ne (len $data) 3 -}}
  {{- $theirs := include "topology-guard.trustedCA" . | fromJson -}}
  {{- $ca := "" -}}
  {{- $days := 3650 -}}
  {{- if $theirs -}}
    {{- $ca = buildCustomCert (index $theirs.data "tls.crt") (index $theirs.data "tls.key") -}}
    {{- /* The certificate must not outlive its CA. */ -}}
    {{- $age := sub (now | unixEpoch) (toDate "2006-01-02T15:04:05Z07:00" $theirs.metadata.creationTimestamp | unixEpoch) -}}
    {{- $days = sub 3649 (div $age 86400) | int -}}
  {{- else -}}
    {{- $ca = genCA (print $fullname "-ca") $days -}}
  {{- end -}}
  {{- $cert := genSignedCert $fullname nil (list (include "topology-guard.host" $root)) $days $ca -}}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) -}}
{{- end -}}
{{- toJson $data -}}
{{- end -}}

{{/*
The chart's own cert-manager CA, if Helm has been writing it into the bundle and must go on. An upgrade that stopped would
empty the bundle until the injector came by. Takes (list root liveValidatingConfiguration).
*/}}
{{- define "topology-guard.keptCA" -}}
{{- $root := first . -}}
{{- $annotations := dig "metadata" "annotations" dict (last .) -}}
{{- $written := or (eq (get $annotations "topology-guard.io/tls-source") "helm") (hasKey $annotations "topology-guard.io/keeps-bundle") -}}
{{- if and $written (not $root.Values.tls.certManager.issuerRef) -}}
{{- include "topology-guard.trustedCA" . | fromJson | dig "data" "tls.crt" "" -}}
{{- end -}}
{{- end -}}

{{/*
One webhook's caBundle where Helm writes it. A live bundle that has the CA stays as it is. A bundle from another
source stays beside it, for the pods that have yet to be replaced. Takes a dict: ca, name, and live, the configuration.
*/}}
{{- define "topology-guard.helmBundle" -}}
{{- $bundle := "" -}}
{{- range .live.webhooks }}{{ if eq .name $.name }}{{ $bundle = dig "clientConfig" "caBundle" "" . }}{{ end }}{{ end -}}
{{- $annotations := dig "metadata" "annotations" dict .live -}}
{{- if contains (b64dec .ca | trim) (b64dec $bundle) -}}
{{- $bundle -}}
{{- else if or (hasKey $annotations "cert-manager.io/inject-ca-from") (eq (get $annotations "topology-guard.io/tls-source") "secret") -}}
{{- print (b64dec .ca) (b64dec $bundle) | b64enc -}}
{{- else -}}
{{- .ca -}}
{{- end -}}
{{- end -}}
