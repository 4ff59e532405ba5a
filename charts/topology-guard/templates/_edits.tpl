{{/*
The matchConditions on the updates of a Cluster. They mirror internal/edits. Each starts with a comparison that settles an ordinary
update, and takes the root.
*/}}

{{- define "topology-guard.cel.unprotects" -}}
(oldObject.metadata.?labels != object.metadata.?labels &&
 {{ include "topology-guard.cel.matches" (list .Values.protection "oldObject") }} &&
 !{{ include "topology-guard.cel.matches" (list .Values.protection "object") }})
{{- end -}}

{{- define "topology-guard.cel.dropsLabel" -}}
({{ include "topology-guard.cel.unprotects" . }} &&
 "topology-guard.io/protect" in oldObject.metadata.?labels.orValue({}) &&
 !("topology-guard.io/protect" in object.metadata.?labels.orValue({})))
{{- end -}}

{{- define "topology-guard.cel.dropsPause" -}}
(has(oldObject.metadata.deletionTimestamp) &&
 (oldObject.?spec.?paused.orValue(false) && !object.?spec.?paused.orValue(false) ||
  "cluster.x-k8s.io/paused" in oldObject.metadata.?annotations.orValue({}) &&
  !("cluster.x-k8s.io/paused" in object.metadata.?annotations.orValue({}))))
{{- end -}}

{{/*
A group that has workers leaves one of the topology's lists, whose name this takes. Lists so long that a search could exhaust the
API server's budget for CEL are left to the service.
*/}}
{{- define "topology-guard.cel.dropsGroup" -}}
{{- $old := printf "oldObject.?spec.?topology.?workers.?%s.orValue([])" . -}}
{{- $new := printf "object.?spec.?topology.?workers.?%s.orValue([])" . -}}
({{ $old }}.map(g, g.name) != {{ $new }}.map(g, g.name) &&
 (size({{ $old }}) * size({{ $new }}) > 20000 ||
  {{ $old }}.exists(g, g.?replicas.orValue(1) != 0 && !{{ $new }}.exists(n, n.name == g.name))))
{{- end -}}

{{- define "topology-guard.cel.dropsWorkers" -}}
(oldObject.?spec.?topology.?workers != object.?spec.?topology.?workers && !has(oldObject.metadata.deletionTimestamp) &&
 {{ include "topology-guard.cel.matches" (list .Values.protection "oldObject") }} &&
 ({{ include "topology-guard.cel.dropsGroup" "machineDeployments" }} ||
  {{ include "topology-guard.cel.dropsGroup" "machinePools" }}))
{{- end -}}

{{- define "topology-guard.cel.eitherHasReason" -}}
({{ include "topology-guard.cel.hasReason" "oldObject" }} ||
 {{ include "topology-guard.cel.hasReason" "object" }})
{{- end -}}

{{/* A person or a tool drops workers and states no reason, or a tool drops the label or the pause. */}}
{{- define "topology-guard.cel.edits" -}}
// Workers are dropped from a protected topology, with no reason.
({{ include "topology-guard.cel.dropsWorkers" . }} &&
 !{{ include "topology-guard.cel.eitherHasReason" . }} ||
 // Or a ServiceAccount drops the label, or the pause of a terminating Cluster.
 ({{ include "topology-guard.cel.dropsLabel" . }} ||
  {{ include "topology-guard.cel.dropsPause" . }}) &&
 {{ include "topology-guard.cel.serviceAccount" . }}) &&
// The user is a person or a tool.
!{{ include "topology-guard.cel.user" (concat .Values.releasers .Values.controllers) }} &&
(!{{ include "topology-guard.cel.serviceAccount" . }} ||
 {{ include "topology-guard.cel.hasToolsRight" . }})
{{- end -}}

{{/* The update passes, and is logged. */}}
{{- define "topology-guard.cel.isLoggedEdit" -}}
({{ include "topology-guard.cel.unprotects" . }} ||
 {{ include "topology-guard.cel.dropsWorkers" . }} &&
 {{ include "topology-guard.cel.eitherHasReason" . }})
{{- end -}}
