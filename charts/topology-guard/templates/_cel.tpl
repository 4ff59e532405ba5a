{{/*
The matchConditions on finalizers. They mirror pkg/policy, and test/cases holds the two together. Values enter only through
toJson, whose strings are CEL literals too. An expression that fails would deny under failurePolicy: Fail, so every
optional field is read with a default. Each takes a rule, unless it says otherwise.
*/}}

{{/* The object matches the selector. Takes (list rule "object"), or "oldObject". */}}
{{- define "topology-guard.cel.matches" -}}
{{- $selector := (first .).selector | default dict -}}
{{- $labels := printf "%s.metadata.?labels.orValue({})" (last .) -}}
{{- $requirements := $selector.matchExpressions | default list -}}
{{- range $key, $value := $selector.matchLabels -}}
{{- $requirements = append $requirements (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- $terms := list -}}
{{- range $requirements -}}
{{- $term := printf "%s in %s" (toJson .key) $labels -}}
{{- if .values }}{{ $term = printf "%s && %s[%s] in %s" $term $labels (toJson .key) (toJson .values) }}{{ end -}}
{{- $terms = append $terms (printf "%s(%s)" (ternary "!" "" (has .operator (list "NotIn" "DoesNotExist"))) $term) -}}
{{- end -}}
({{ join " && " $terms | default "true" }})
{{- end -}}

{{/* The object has the handover annotation. Takes (list rule "object"), or "oldObject". */}}
{{- define "topology-guard.cel.handedOver" -}}
{{- with (first .).handover -}}
({{ toJson .annotation }} in {{ last $ }}.metadata.?annotations.orValue({}))
{{- else -}}
false
{{- end -}}
{{- end -}}

{{- define "topology-guard.cel.live" -}}
(oldObject == null || !has(oldObject.metadata.deletionTimestamp))
{{- end -}}

{{/* The lists of finalizers are too long to search one for each item of the other. */}}
{{- define "topology-guard.cel.long" -}}
(size(oldObject.metadata.?finalizers.orValue([])) + size(object.metadata.?finalizers.orValue([])) > 300)
{{- end -}}

{{/* The given rule protects the finalizer f of the old object. */}}
{{- define "topology-guard.cel.claims" -}}
(request.resource.group in {{ toJson .groups }} &&
 {{- if ne .resource "*" }} request.resource.resource == {{ toJson .resource }} &&{{ end }}
 {{- if not (has "*" .finalizers) }} f in {{ toJson .finalizers }} &&{{ end }} {{ include "topology-guard.cel.matches" (list . "oldObject") }})
{{- end -}}

{{/*
The request drops a protected finalizer, or takes the object out of the selector. An ordinary update is settled by the first comparison. Lists so long
that a search could exhaust the API server's budget for CEL are left to the service.
*/}}
{{- define "topology-guard.cel.loses" -}}
{{- $old := "oldObject.metadata.?finalizers.orValue([])" -}}
{{- $new := "object.metadata.?finalizers.orValue([])" -}}
{{- $stays := include "topology-guard.cel.matches" (list . "object") -}}
(oldObject != null && ({{ $old }} != {{ $new }} || !{{ $stays }}) &&
 {{ include "topology-guard.cel.matches" (list . "oldObject") }} &&
{{- if has "*" .finalizers }}
 ({{ include "topology-guard.cel.long" . }} ||
  {{ $old }}.exists(f, !(f in {{ $new }} && {{ $stays }}) && !(f in ["orphan", "foregroundDeletion"])
  {{- range .ahead }} &&
    !{{ include "topology-guard.cel.claims" . }}
  {{- end }})))
{{- else }}
 (size({{ $old }}) + size({{ $new }}) > {{ div 200000 (len .finalizers) }} ||
  {{ toJson .finalizers }}.exists(f, f in {{ $old }} && !(f in {{ $new }} && {{ $stays }}))))
{{- end -}}
{{- end -}}

{{/* The object lacks a finalizer that the rule injects. The caller checks that it is live. */}}
{{- define "topology-guard.cel.missing" -}}
{{- if .inject -}}
({{ toJson .finalizers }}.exists(f, !(f in object.metadata.?finalizers.orValue([]))) &&
 {{ include "topology-guard.cel.matches" (list . "object") }} &&
 !{{ include "topology-guard.cel.handedOver" (list . "object") }})
{{- else -}}
false
{{- end -}}
{{- end -}}

{{/* The finalizer f is Cluster API's or a provider's, and not an add-on's. */}}
{{- define "topology-guard.cel.reserved" -}}
(f.contains("cluster.x-k8s.io") ? !f.contains("addons.cluster.x-k8s.io") : {{ toJson .providersFinalizers }}.exists(part, f.contains(part)))
{{- end -}}

{{/* The request removes such a finalizer from the rule's care. */}}
{{- define "topology-guard.cel.losesReserved" -}}
({{ include "topology-guard.cel.long" . }} ||
 oldObject.metadata.?finalizers.orValue([]).exists(f, {{ include "topology-guard.cel.reserved" . }} &&
   {{- if has "*" .finalizers }}
   {{- range .ahead }}
   !{{ include "topology-guard.cel.claims" . }} &&
   {{- end }}
   {{- else }} f in {{ toJson .finalizers }} &&
   {{- end }}
   !(f in object.metadata.?finalizers.orValue([]) && {{ include "topology-guard.cel.matches" (list . "object") }})))
{{- end -}}

{{/* The rule admits the user, by name or as a controller. A tool counts as one for any finalizer that is not reserved. */}}
{{- define "topology-guard.cel.releaser" -}}
{{- if .anyController -}}
({{ include "topology-guard.cel.user" (concat .releasers .controllers) }} ||
 {{ include "topology-guard.cel.serviceAccount" . }} &&
 !({{ include "topology-guard.cel.losesReserved" . }} &&
   {{ include "topology-guard.cel.hasToolsRight" . }}))
{{- else -}}
{{ include "topology-guard.cel.user" .releasers }}
{{- end -}}
{{- end -}}

{{/* A releaser's strip of a live object that stays in scope is to be undone. */}}
{{- define "topology-guard.cel.accident" -}}
{{- $old := "oldObject.metadata.?finalizers.orValue([])" -}}
{{- $new := "object.metadata.?finalizers.orValue([])" -}}
(!has(oldObject.metadata.deletionTimestamp) && {{ include "topology-guard.cel.matches" (list . "object") }}
{{- if .inject }})
{{- else if has "*" .restoreWhenAdding }} &&
 ({{ include "topology-guard.cel.long" . }} || {{ $new }}.exists(f, !(f in {{ $old }}))))
{{- else }} &&
 {{ toJson .restoreWhenAdding }}.exists(f, f in {{ $new }} && !(f in {{ $old }})))
{{- end -}}
{{- end -}}

{{/* The loss is permitted: stated-reason, releaser or handover. */}}
{{- define "topology-guard.cel.permitted" -}}
{{- $reason := `.metadata.?annotations[?"topology-guard.io/release"].orValue("")` -}}
{{- $namespace := `.namespace(request.?namespace.orValue(""))` -}}
(object{{ $reason }}.trim() != "" && object{{ $reason }} != oldObject{{ $reason }}
 ? !(object{{ $reason }}.trim() in ["REASON", "NEW-REASON", "TEXT"]) &&
   authorizer.group(request.resource.group).resource(request.resource.resource).subresource("finalizers")
     {{ $namespace }}.name(oldObject.metadata.name).check("release").allowed()
 : {{ include "topology-guard.cel.releaser" . }}
   {{- if or .inject .restoreWhenAdding }} &&
   !{{ include "topology-guard.cel.accident" . }}
   {{- end }}
   {{- with .handover }} ||
   {{ include "topology-guard.cel.handedOver" (list $ "oldObject") }} &&
   authorizer.group({{ .requires.group | default "" | toJson }}).resource({{ toJson .requires.resource }})
     {{ $namespace }}.check({{ toJson .requires.verb }}).allowed()
   {{- end }})
{{- end -}}

{{/* The mutating webhook's condition. A permitted loss is not sent, or a replica with an older config could put the finalizer back. */}}
{{- define "topology-guard.cel.mutate" -}}
{{ include "topology-guard.cel.live" . }} &&
// If a protected finalizer is lost,
({{ include "topology-guard.cel.loses" . }}
// the write is sent unless that is permitted.
? !{{ include "topology-guard.cel.permitted" . }}
// Otherwise it is sent if a finalizer is to be injected.
: {{ include "topology-guard.cel.missing" . }})
{{- end -}}

{{/* The guard's condition. In mode audit the rule's other webhooks are off, and the guard reports for them. */}}
{{- define "topology-guard.cel.guard" -}}
// A protected finalizer is lost.
{{ include "topology-guard.cel.loses" . }}
{{- if eq .mode "audit" }} ||
{{ include "topology-guard.cel.live" . }} && {{ include "topology-guard.cel.missing" . }}
{{- else }}
// That is not permitted, by a stated reason, a releaser or a handover.
? !{{ include "topology-guard.cel.permitted" . }}
: false
{{- end -}}
{{- end -}}

{{- define "topology-guard.cel.witness" -}}
// A protected finalizer is lost.
{{ include "topology-guard.cel.loses" . }} &&
// That is permitted, by a stated reason, a releaser or a handover.
{{ include "topology-guard.cel.permitted" . }}
{{- end -}}
