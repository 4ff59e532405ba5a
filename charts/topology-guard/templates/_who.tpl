{{/* Who is asking, in CEL, for finalizers and for deletes. internal/users has the same roles. */}}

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

{{- define "topology-guard.cel.serviceAccount" -}}
request.userInfo.?username.orValue("").startsWith("system:serviceaccount:")
{{- end -}}

{{/* The permission that makes a tool of a ServiceAccount which no value names. The API server answers this by itself, in an outage too. */}}
{{- define "topology-guard.cel.hasToolsRight" -}}
authorizer.group("cluster.x-k8s.io").resource("*").namespace(request.?namespace.orValue("")).check("delete").allowed()
{{- end -}}

{{/* The user is the garbage collector, and nothing else. */}}
{{- define "topology-guard.cel.collector" -}}
request.userInfo.?username.orValue("") == "system:serviceaccount:kube-system:generic-garbage-collector"
{{- end -}}

{{/* The user is the namespace controller, or kube-controller-manager, which is the garbage collector too. */}}
{{- define "topology-guard.cel.sweeper" -}}
request.userInfo.?username.orValue("") in ["system:serviceaccount:kube-system:namespace-controller", "system:kube-controller-manager"]
{{- end -}}
