{{/*
The webhooks of one configuration, which the templates call its entries. internal/webhooks has the same names and paths.

A webhook never leaves: cert-manager's injector co-owns each one, so a server-side apply that dropped it would leave a
stub that the API server refuses. A webhook that is not wanted has no rules, and is never called.
Takes a dict: root; roles, the roles that a rule has here; others, the webhooks of no rule;
live, the configuration in the cluster; ca.
*/}}
{{- define "topology-guard.entries" -}}
{{- $root := .root -}}
{{- $rules := include "topology-guard.rules" $root | fromJson -}}
{{- $digest := include "topology-guard.digest" $root -}}
{{- /* The shipped rules are named, since a null takes one out of the values and helm template has no lookup. */ -}}
{{- $shipped := list "cluster-api" "clusters" "machinedeployments" "machinedeployments-core" "machines" "machinesets" "machinesets-core" -}}
{{- $names := .others -}}
{{- range $rule := concat $shipped (keys $root.Values.rules) -}}
{{- range $.roles }}{{ $names = append $names (print $rule "." .) }}{{ end -}}
{{- end -}}
{{- range .live.webhooks -}}
{{- if hasSuffix ".topology-guard.io" .name }}{{ $names = append $names (trimSuffix ".topology-guard.io" .name) }}{{ end -}}
{{- end -}}

{{- range $name := uniq $names | sortAlpha }}
{{- $ruleName := splitList "." $name | first }}
{{- $role := splitList "." $name | last }}
{{- $rule := get $rules $ruleName }}
{{- $entry := dict "root" $root "caBundle" $.ca }}
{{- if and $.ca (ne $root.Values.tls.source "secret") }}
{{- $_ := set $entry "caBundle" (include "topology-guard.helmBundle" (dict "ca" $.ca "live" $.live "name" (print $name ".topology-guard.io"))) }}
{{- end }}
- name: {{ print $name ".topology-guard.io" | quote }}
  {{- if eq $name "probe" }}
  {{- include "topology-guard.probeEntry" $entry | nindent 2 }}
  {{- else if and (eq $name "observer") $root.Values.expectations.enabled $root.Values.expectations.resources }}
  {{- include "topology-guard.observerEntry" $entry | nindent 2 }}
  {{- else if and (eq $name "order") (ne $root.Values.deletionOrder.mode "off") }}
  {{- include "topology-guard.openEntry" $entry | nindent 2 }}
  {{- else if and (eq $name "protect") (ne $root.Values.deletionOrder.mode "off") }}
  {{- include "topology-guard.closedEntry" $entry | nindent 2 }}
  {{- else if and (eq $name "edits") (ne $root.Values.deletionOrder.mode "off") }}
  {{- include "topology-guard.editsEntry" $entry | nindent 2 }}
  {{- else if and (contains "." $name) $rule (has $role $.roles) (has $role $rule.roles) }}
  {{- include "topology-guard.ruleEntry" (merge (dict "name" $ruleName "role" $role "digest" $digest "rules" $rules) $entry) | nindent 2 }}
  {{- else }}
  failurePolicy: Ignore
  {{- include "topology-guard.entry" (set $entry "path" "/dormant") | nindent 2 }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* What doctor holds the installed webhooks to, by name. Each filter is cut to its digest. Takes the YAML of the webhooks. */}}
{{- define "topology-guard.rendered" -}}
{{- $rendered := dict -}}
{{- range $entry := fromYamlArray . -}}
{{- if $entry.rules -}}
{{- $filter := "" -}}
{{- range $entry.matchConditions }}{{ $filter = print $filter .expression }}{{ end -}}
{{- $facts := pick $entry "failurePolicy" "rules" "namespaceSelector" "objectSelector" -}}
{{- $_ := set $rendered $entry.name (merge $facts (dict "path" $entry.clientConfig.service.path "filter" (sha256sum $filter))) -}}
{{- end -}}
{{- end -}}
{{- toJson $rendered -}}
{{- end -}}

{{/* What all webhooks have in common. Takes a dict: root, path and caBundle. */}}
{{- define "topology-guard.entry" -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
matchPolicy: Equivalent
clientConfig:
  service:
    name: {{ include "topology-guard.fullname" .root | quote }}
    namespace: {{ include "topology-guard.namespace" .root | quote }}
    path: {{ .path | quote }}
    port: 443
  {{- with .caBundle }}
  caBundle: {{ quote . }}
  {{- end }}
{{- end -}}

{{/* One webhook of a rule. Takes a dict: root, caBundle, rules, digest, name and role. */}}
{{- define "topology-guard.ruleEntry" -}}
{{- $rule := get .rules .name -}}
{{- $audit := eq $rule.mode "audit" -}}
{{- $stamp := print .digest (ternary ".audit" ".enforce" $audit) -}}
{{- $paths := dict "mutate" (print "/mutate/" .name) "guard" (print "/validate/" .name "." $stamp) "witness" (print "/witness/" .name "/" $stamp) -}}
{{- $subresources := (.root.Files.Get "files/built-in.yaml" | fromYaml).subresources -}}
{{- $ahead := list -}}
{{- range .rules -}}
{{- if and (has "*" $rule.finalizers) (lt .rank $rule.rank) (include "topology-guard.overlap" (list . $rule)) }}{{ $ahead = append $ahead . }}{{ end -}}
{{- end -}}
{{- /* A request gets about 34 s. Each mutating webhook may be called twice, in turn, and then the validating ones all at once. */ -}}
{{- $secondsForWebhooks := 30 -}}
{{- $mutatingCalls := mul 2 (include "topology-guard.mutators" (list .rules $rule)) -}}
{{- $callsInTurn := add1 $mutatingCalls -}}
{{- $secondsPerCall := max 1 (div $secondsForWebhooks $callsInTurn) -}}
{{- $known := .root.Files.Get "files/known.yaml" | fromYaml -}}
{{- $filter := merge (dict "ahead" $ahead "controllers" .root.Values.controllers "providersFinalizers" $known.finalizers) $rule -}}
{{- /* A rule for any controller refuses none, so an overwrite that could not be put back is released, as in pkg/validate. */ -}}
{{- if and $rule.anyController (ne .role "mutate") }}{{ $filter = omit $filter "restoreWhenAdding" }}{{ end -}}
failurePolicy: {{ ternary "Fail" "Ignore" (and (eq .role "guard") (not $audit)) }}
{{- if eq .role "mutate" }}
reinvocationPolicy: IfNeeded
{{- end }}
timeoutSeconds: {{ min $secondsPerCall .root.Values.webhook.timeoutSeconds }}
{{ include "topology-guard.entry" (set . "path" (get $paths .role)) }}
rules:
{{- range $group := $rule.groups }}
  {{- $resources := list $rule.resource }}
  {{- range $key, $names := $subresources }}
    {{- $resource := splitList "/" $key | last }}
    {{- if and (eq $key (print $group "/" $resource)) (has $rule.resource (list "*" $resource)) }}
      {{- range $names }}{{ $resources = append $resources (print $resource "/" .) }}{{ end }}
    {{- end }}
  {{- end }}
  - apiGroups: [{{ toJson $group }}]
    apiVersions: ["*"]
    resources: {{ toJson $resources }}
    operations: [{{ if and $rule.inject (or (eq $.role "mutate") $audit) }}CREATE, {{ end }}UPDATE]
    scope: "*"
{{- end }}
{{- with .root.Values.webhook.namespaceSelector }}
namespaceSelector: {{ toJson . }}
{{- end }}
{{- with $rule.selector }}
objectSelector: {{ toJson . }}
{{- end }}
matchConditions:
  # One expression, as the API server evaluates every condition even after one is false.
  - name: {{ .role }}
    expression: |- {{- include (print "topology-guard.cel." .role) $filter | nindent 6 }}
{{- end -}}

{{- define "topology-guard.observerEntry" -}}
failurePolicy: Ignore
# The observer answers at once, so a replica that hangs need not delay a delete for long.
timeoutSeconds: {{ min 2 .root.Values.webhook.timeoutSeconds }}
{{ include "topology-guard.entry" (set . "path" "/observe") }}
{{- with .root.Values.webhook.namespaceSelector }}
namespaceSelector: {{ toJson . }}
{{- end }}
objectSelector:
  matchLabels: {topology-guard.io/expected: "true"}
rules:
{{- range .root.Values.expectations.resources }}
  - {apiGroups: [{{ .group | default "" | toJson }}], apiVersions: ["*"], resources: [{{ toJson .resource }}], operations: [DELETE], scope: "*"}
{{- end }}
{{- end -}}

{{/*
The path of a webhook that keeps Clusters, which internal/webhooks reads. It ends with protection.selector, in the only letters that a
Service's path may hold. Takes (list root hook).
*/}}
{{- define "topology-guard.route" -}}
{{- $values := (first .).Values -}}
{{- $encoded := toJson $values.protection.selector | b32enc | lower | replace "=" "" -}}
/order/{{ $values.deletionOrder.mode }}/{{ last . }}/{{ regexFindAll ".{1,60}" $encoded -1 | join "/" }}
{{- end -}}

{{/* The mutating webhook on Clusters. Ordinary updates never reach it, so it can fail closed. */}}
{{- define "topology-guard.editsEntry" -}}
failurePolicy: {{ ternary "Fail" "Ignore" (eq .root.Values.deletionOrder.mode "deny") }}
timeoutSeconds: {{ min 3 .root.Values.webhook.timeoutSeconds }}
{{ include "topology-guard.entry" (set . "path" (include "topology-guard.route" (list .root "edits"))) }}
{{- with .root.Values.webhook.namespaceSelector }}
namespaceSelector: {{ toJson . }}
{{- end }}
rules:
  - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [clusters], operations: [UPDATE], scope: "*"}
matchConditions:
  - name: edits
    expression: |- {{- include "topology-guard.cel.edits" .root | nindent 6 }}
{{- end -}}

{{/* The rules that both webhooks on deletes have. Takes the root. */}}
{{- define "topology-guard.deleteRules" -}}
- {apiGroups: {{ include "topology-guard.allGroups" . }}, apiVersions: ["*"], resources: ["*"], operations: [DELETE], scope: "*"}
- {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE], scope: "*"}
{{- if .Values.deletionOrder.secrets }}
- {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [DELETE], scope: "*"}
{{- end }}
{{- end -}}

{{/* The webhook that fails closed. It gets the delete of a protected Cluster, and what a person, a tool or Kubernetes may be refused. */}}
{{- define "topology-guard.closedEntry" -}}
{{- $mode := .root.Values.deletionOrder.mode -}}
failurePolicy: {{ ternary "Fail" "Ignore" (eq $mode "deny") }}
timeoutSeconds: {{ .root.Values.webhook.timeoutSeconds }}
{{ include "topology-guard.entry" (set . "path" (include "topology-guard.route" (list .root "closed"))) }}
{{- with .root.Values.webhook.namespaceSelector }}
namespaceSelector: {{ toJson . }}
{{- end }}
rules:
  {{- include "topology-guard.deleteRules" .root | nindent 2 }}
matchConditions:
  - name: is-live
    expression: {{ include "topology-guard.cel.deletesLiveObject" .root | quote }}
  - name: is-not-excused
    expression: |- {{- include "topology-guard.cel.isNotExcused" .root | nindent 6 }}
  - name: could-be-refused
    expression: |- {{- include "topology-guard.cel.couldBeRefused" .root | nindent 6 }}
{{- end -}}

{{/* The webhook that fails open. It gets every other delete that is checked or logged. */}}
{{- define "topology-guard.openEntry" -}}
failurePolicy: Ignore
timeoutSeconds: {{ min 3 .root.Values.webhook.timeoutSeconds }}
{{- /* Every release serves the short path, so credentials stay checked while an upgrade or a rollback rolls the pods. */}}
{{- $path := print "/order/" .root.Values.deletionOrder.mode }}
{{- if not (include "topology-guard.protectsByLabel" .root) }}{{ $path = include "topology-guard.route" (list .root "open") }}{{ end }}
{{ include "topology-guard.entry" (set . "path" $path) }}
{{- with .root.Values.webhook.namespaceSelector }}
namespaceSelector: {{ toJson . }}
{{- end }}
rules:
  {{- include "topology-guard.deleteRules" .root | nindent 2 }}
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE], scope: "*"}
  - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [clusters], operations: [UPDATE], scope: "*"}
matchConditions:
  - name: is-live-or-an-update
    expression: {{ print `request.operation == "UPDATE" || ` (include "topology-guard.cel.deletesLiveObject" .root) | quote }}
  - name: is-checked-or-logged
    expression: |- {{- include "topology-guard.cel.open" .root | nindent 6 }}
{{- end -}}

{{/* The probe lets doctor make the API server call a pod, in any mode. Nothing uses PodTemplates, so it costs no other write. */}}
{{- define "topology-guard.probeEntry" -}}
failurePolicy: Fail
timeoutSeconds: {{ min 10 .root.Values.webhook.timeoutSeconds }}
{{ include "topology-guard.entry" (set . "path" "/probe") }}
objectSelector:
  matchLabels: {topology-guard.io/probe: {{ include "topology-guard.fullname" .root | quote }}}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE], scope: "*"}
matchConditions:
  - {name: dry-run, expression: "request.?dryRun.orValue(false)"}
{{- end -}}
