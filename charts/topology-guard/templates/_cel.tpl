{{/*
The matchConditions. They mirror pkg/policy, and test/cases holds the two together. Values enter only through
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

{{/* The user matches one of a list of patterns. */}}
{{- define "topology-guard.cel.user" -}}
{{- $patterns := list -}}
{{- range . -}}
{{- $parts := list -}}
{{- range splitList "*" . }}{{ $parts = append $parts (regexQuoteMeta .) }}{{ end -}}
{{- $patterns = append $patterns (join "[^:]*" $parts) -}}
{{- end -}}
{{- if $patterns -}}
request.userInfo.?username.orValue("").matches({{ printf "^(?:%s)$" (join "|" $patterns) | toJson }})
{{- else -}}
false
{{- end -}}
{{- end -}}

{{/*
The user is a tool, and removes a finalizer of Cluster API or a provider. An expression may ask the authorizer only twice,
so where a handover will ask once, this leaves out the verb that few tools have alone.
*/}}
{{- define "topology-guard.cel.tool" -}}
{{- $everyGroup := `authorizer.group("*").resource(request.resource.resource).namespace(request.?namespace.orValue(""))` -}}
(({{ include "topology-guard.cel.long" . }} ||
  oldObject.metadata.?finalizers.orValue([]).exists(f, f.contains("cluster.x-k8s.io") &&
    {{- if has "*" .finalizers }}
    {{- range .ahead }}
    !{{ include "topology-guard.cel.claims" . }} &&
    {{- end }}
    {{- else }} f in {{ toJson .finalizers }} &&
    {{- end }}
    !(f in object.metadata.?finalizers.orValue([]) && {{ include "topology-guard.cel.matches" (list . "object") }}))) &&
 ({{ $everyGroup }}.check("patch").allowed() ||
  !{{ include "topology-guard.cel.handedOver" (list . "oldObject") }} &&
  {{ $everyGroup }}.check("update").allowed()))
{{- end -}}

{{- define "topology-guard.cel.releaser" -}}
{{- if .anyController -}}
({{ include "topology-guard.cel.user" (append .releasers "system:serviceaccount:cap*-system:*") }} ||
 request.userInfo.?username.orValue("").startsWith("system:serviceaccount:") &&
 !{{ include "topology-guard.cel.tool" . }})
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
({{ include "topology-guard.cel.loses" . }}
? !{{ include "topology-guard.cel.permitted" . }}
: {{ include "topology-guard.cel.missing" . }})
{{- end -}}

{{/* The guard's condition. In mode audit the rule's other webhooks are off, and the guard reports for them. */}}
{{- define "topology-guard.cel.guard" -}}
{{ include "topology-guard.cel.loses" . }}
{{- if eq .mode "audit" }} ||
{{ include "topology-guard.cel.live" . }} && {{ include "topology-guard.cel.missing" . }}
{{- else }}
? !{{ include "topology-guard.cel.permitted" . }}
: false
{{- end -}}
{{- end -}}

{{- define "topology-guard.cel.witness" -}}
{{ include "topology-guard.cel.loses" . }} &&
{{ include "topology-guard.cel.permitted" . }}
{{- end -}}

{{/* The delete is not exempt. It mirrors the first row of internal/order. Takes the values. */}}
{{- define "topology-guard.cel.checked" -}}
{{- $marked := `"clusterctl.cluster.x-k8s.io/delete-for-move" in oldObject.metadata.?annotations.orValue({})` -}}
{{- $isCluster := `request.resource.group == "cluster.x-k8s.io" && request.resource.resource == "clusters"` -}}
oldObject != null && !has(oldObject.metadata.deletionTimestamp) &&
!({{ $marked }} && (!({{ $isCluster }}) || oldObject.?spec.?paused.orValue(false))) &&
!{{ include "topology-guard.cel.user" .releasers }}
{{- end -}}

{{/* The Secret's type does not say that it is something else than a provider's credentials. */}}
{{- define "topology-guard.cel.mayBeCredentials" -}}
{{- $otherTypes := list "helm.sh/release.v1" "cluster.x-k8s.io/secret" "addons.cluster.x-k8s.io/resource-set"
  "bootstrap.kubernetes.io/token" "kubernetes.io/service-account-token" "kubernetes.io/tls" "kubernetes.io/dockercfg"
  "kubernetes.io/dockerconfigjson" -}}
!(oldObject.?type.orValue("") in {{ toJson $otherTypes }})
{{- end -}}

{{/* The namespace controller deletes an object of some Cluster. */}}
{{- define "topology-guard.cel.swept" -}}
("cluster.x-k8s.io/cluster-name" in oldObject.metadata.?labels.orValue({}) &&
 {{ include "topology-guard.cel.user" (list "system:serviceaccount:kube-system:namespace-controller" "system:kube-controller-manager") }})
{{- end -}}

{{/* An object of Cluster API's own group is one whose delete is checked or logged. Protected Clusters go to the webhook protect. */}}
{{- define "topology-guard.cel.coreMatters" -}}
(request.resource.resource == "clusters"
 ? !{{ include "topology-guard.cel.matches" (list .Values.protection "oldObject") }}
 : !oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)) ||
   request.resource.resource in ["machinedeployments", "machinepools"] ||
   "cluster.x-k8s.io/control-plane" in oldObject.metadata.?labels.orValue({}) ||
   {{ include "topology-guard.cel.swept" . }})
{{- end -}}

{{/* A provider's object is one whose delete is checked. */}}
{{- define "topology-guard.cel.providersMatters" -}}
(request.kind.kind.matches("(Cluster|ControlPlane|Identity|DeploymentZone|FailureDomain|MachinePool)$") ||
 !request.kind.kind.endsWith("Template") && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "Cluster") ||
 {{ include "topology-guard.cel.swept" . }})
{{- end -}}

{{/* The request takes a Cluster's protection off, or is a delete that is checked or logged. Takes the root. */}}
{{- define "topology-guard.cel.order" -}}
request.operation == "UPDATE"
? {{ include "topology-guard.cel.matches" (list .Values.protection "oldObject") }} &&
  !{{ include "topology-guard.cel.matches" (list .Values.protection "object") }}
: {{ include "topology-guard.cel.checked" .Values }} &&
  (request.resource.group == "" ? request.resource.resource == "namespaces" || {{ include "topology-guard.cel.mayBeCredentials" . }}
   : request.resource.group == "apiextensions.k8s.io" ? oldObject.spec.group in {{ include "topology-guard.crdGroups" . }}
   : request.resource.group == "cluster.x-k8s.io" ? {{ include "topology-guard.cel.coreMatters" . }}
   : {{ include "topology-guard.cel.providersMatters" . }})
{{- end -}}
