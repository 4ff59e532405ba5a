{{/*
The matchConditions on deletes. They tell from the request alone which row of internal/deletes could refuse it, and may send more
than that refuses, but never less. Each takes the root, unless it says otherwise.
*/}}

{{- define "topology-guard.cel.isCluster" -}}
(request.resource.group == "cluster.x-k8s.io" && request.resource.resource == "clusters")
{{- end -}}

{{- define "topology-guard.cel.isWorkerGroup" -}}
(request.resource.group == "cluster.x-k8s.io" && request.resource.resource in ["machinedeployments", "machinepools"])
{{- end -}}

{{/* It is a MachineDeployment or a MachinePool that has not been scaled to zero. */}}
{{- define "topology-guard.cel.hasWorkers" -}}
({{ include "topology-guard.cel.isWorkerGroup" . }} && oldObject.?spec.?replicas.orValue(1) != 0)
{{- end -}}

{{/* It is a worker's Machine that a controller will replace. */}}
{{- define "topology-guard.cel.isWorker" -}}
(request.resource.group == "cluster.x-k8s.io" && request.resource.resource == "machines" &&
 !("cluster.x-k8s.io/control-plane" in oldObject.metadata.?labels.orValue({})) &&
 oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)))
{{- end -}}

{{/* It is a template or a health check that no ClusterClass has generated. */}}
{{- define "topology-guard.cel.isUserWritten" -}}
(request.kind.kind.matches("Template$|^MachineHealthCheck$") &&
 !("topology.cluster.x-k8s.io/owned" in oldObject.metadata.?labels.orValue({})))
{{- end -}}

{{/* It may be the control plane or the provider's cluster that a Cluster refers to. */}}
{{- define "topology-guard.cel.mayBePart" -}}
(request.resource.group in {{ include "topology-guard.providerGroups" . }} && !request.kind.kind.endsWith("Template") &&
 (request.kind.kind.matches("(Cluster|ControlPlane)$") ||
  oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "Cluster" && o.apiVersion.startsWith("cluster.x-k8s.io/"))))
{{- end -}}

{{/* It is a provider's object that may stand for a machine, or for a pool of them. */}}
{{- define "topology-guard.cel.mayStandForMachine" -}}
(request.resource.group != "cluster.x-k8s.io" && request.kind.kind.matches("(Machine|MachinePool|VM|Server)$"))
{{- end -}}

{{/* It has a sign of belonging to some Cluster. */}}
{{- define "topology-guard.cel.mayBelong" -}}
(request.resource.group == "cluster.x-k8s.io" && !(request.resource.resource in ["clusterclasses", "machinedrainrules"]) ||
 "cluster.x-k8s.io/cluster-name" in oldObject.metadata.?labels.orValue({}) ||
 size(oldObject.metadata.?ownerReferences.orValue([])) > 0)
{{- end -}}

{{/* The Secret is one of a workload cluster's keys. */}}
{{- define "topology-guard.cel.isKey" -}}
("cluster.x-k8s.io/cluster-name" in oldObject.metadata.?labels.orValue({}) &&
 {{ toJson (.Files.Get "files/known.yaml" | fromYaml).keySuffixes }}.exists(suffix,
   oldObject.metadata.name == oldObject.metadata.labels["cluster.x-k8s.io/cluster-name"] + suffix))
{{- end -}}

{{/* The Secret's type does not say that it is something else than a provider's credentials. */}}
{{- define "topology-guard.cel.mayBeCredentials" -}}
{{- $otherTypes := list "helm.sh/release.v1" "cluster.x-k8s.io/secret" "addons.cluster.x-k8s.io/resource-set"
  "bootstrap.kubernetes.io/token" "kubernetes.io/service-account-token" "kubernetes.io/tls" "kubernetes.io/dockercfg"
  "kubernetes.io/dockerconfigjson" -}}
!(oldObject.?type.orValue("") in {{ toJson $otherTypes }})
{{- end -}}

{{/* A provider's cluster, control plane or identity has adopted the Secret, or it has a label for clusterctl move. Any
credentials that a move would take along have one of those signs. */}}
{{- define "topology-guard.cel.isKnownCredentials" -}}
({{ include "topology-guard.cel.mayBeCredentials" . }} &&
 (oldObject.metadata.?labels.orValue({}).exists(key, key.startsWith("clusterctl.cluster.x-k8s.io/move")) ||
 oldObject.metadata.?ownerReferences.orValue([]).exists(o,
   o.kind.matches("(Cluster|ControlPlane|Identity)$") && o.apiVersion.split("/")[0] in {{ include "topology-guard.providerGroups" . }})))
{{- end -}}

{{- define "topology-guard.cel.isMarkedForMove" -}}
("clusterctl.cluster.x-k8s.io/delete-for-move" in oldObject.metadata.?annotations.orValue({}))
{{- end -}}

{{/* The object states a reason to be deleted anyway. Takes "object" or "oldObject". */}}
{{- define "topology-guard.cel.hasReason" -}}
{{- $reason := printf `%s.metadata.?annotations[?"topology-guard.io/delete-anyway"].orValue("").trim()` . -}}
(!({{ $reason }} in ["REASON", "NEW-REASON", "TEXT"]) &&
 !({{ $reason }}.lowerAscii() in ["", "false", "no", "0"]))
{{- end -}}

{{/* The object has a move's mark, or a reason. Either lets it go in an outage. */}}
{{- define "topology-guard.cel.isExcused" -}}
({{ include "topology-guard.cel.isMarkedForMove" . }} ||
 {{ include "topology-guard.cel.hasReason" "oldObject" }})
{{- end -}}

{{/* The Cluster is protected, and clusterctl move is not taking it away. */}}
{{- define "topology-guard.cel.staysProtected" -}}
({{ include "topology-guard.cel.matches" (list .Values.protection "oldObject") }} &&
 !({{ include "topology-guard.cel.isMarkedForMove" . }} && oldObject.?spec.?paused.orValue(false)))
{{- end -}}

{{/* A person, a tool, the namespace controller or the garbage collector asks for a delete that they could be refused. */}}
{{- define "topology-guard.cel.isRefusable" -}}
(!{{ include "topology-guard.cel.user" (concat .Values.releasers .Values.controllers) }} &&
 // A Secret, if it is a key or is known to be credentials.
 (request.resource.group == ""
  ? request.resource.resource == "secrets" &&
    ({{ include "topology-guard.cel.isKey" . }} ||
     {{ include "topology-guard.cel.isKnownCredentials" . }})
  // A CRD of Cluster API or a provider.
  : request.resource.group == "apiextensions.k8s.io" ? oldObject.spec.group in {{ include "topology-guard.allGroups" . }}
  // A worker group that has machines.
  : {{ include "topology-guard.cel.isWorkerGroup" . }} ? {{ include "topology-guard.cel.hasWorkers" . }}
  // An identity, a control plane or a provider's cluster.
  : request.kind.kind.endsWith("Identity") || {{ include "topology-guard.cel.mayBePart" . }} ? true
  // Anything, for the namespace controller. What stands for a machine, for the garbage collector.
  : {{ include "topology-guard.cel.sweeper" . }} ? true
  : {{ include "topology-guard.cel.collector" . }} ? {{ include "topology-guard.cel.mayStandForMachine" . }}
  // A zone, or whatever else belongs to a Cluster and is neither a worker nor a user's template.
  : request.kind.kind.matches("(DeploymentZone|FailureDomain)$") ||
    {{ include "topology-guard.cel.mayBelong" . }} &&
    !{{ include "topology-guard.cel.isWorker" . }} &&
    !{{ include "topology-guard.cel.isUserWritten" . }}) &&
 // Who deletes it. The authorizer comes last, as it costs the most.
 (!{{ include "topology-guard.cel.serviceAccount" . }} ||
  {{ include "topology-guard.cel.collector" . }} ||
  {{ include "topology-guard.cel.sweeper" . }} ||
  {{ include "topology-guard.cel.hasToolsRight" . }}))
{{- end -}}

{{/* Any other delete that is checked or logged. Of a manager's, that is only the delete of a Cluster's two parts. */}}
{{- define "topology-guard.cel.isOfInterest" -}}
({{ include "topology-guard.cel.mayBePart" . }} ||
 !{{ include "topology-guard.cel.user" .Values.releasers }} &&
 (request.resource.group == "" ? request.resource.resource == "namespaces" || {{ include "topology-guard.cel.mayBeCredentials" . }}
  : request.resource.group == "apiextensions.k8s.io" ? oldObject.spec.group in {{ include "topology-guard.allGroups" . }}
  : request.kind.kind.matches("(Identity|MachinePool)$") || {{ include "topology-guard.cel.isWorkerGroup" . }} ||
    {{ include "topology-guard.cel.isWorker" . }} && !({{ include "topology-guard.cel.collector" . }})))
{{- end -}}

{{- define "topology-guard.cel.deletesLiveObject" -}}
oldObject != null && !has(oldObject.metadata.deletionTimestamp)
{{- end -}}

{{/* No mark and no reason excuses the delete of a Cluster. */}}
{{- define "topology-guard.cel.isNotExcused" -}}
oldObject != null &&
({{ include "topology-guard.cel.isCluster" . }} ||
!{{ include "topology-guard.cel.isExcused" . }})
{{- end -}}

{{- define "topology-guard.cel.couldBeRefused" -}}
oldObject != null &&
({{ include "topology-guard.cel.isCluster" . }}
? {{ include "topology-guard.cel.staysProtected" . }}
: {{ include "topology-guard.cel.isRefusable" . }})
{{- end -}}

{{/* No delete goes to both webhooks. */}}
{{- define "topology-guard.cel.open" -}}
// An update of a Cluster that passes, and is logged.
request.operation == "UPDATE"
? {{ include "topology-guard.cel.isLoggedEdit" . }}
: oldObject != null &&
// The delete of a Cluster that is not protected.
({{ include "topology-guard.cel.isCluster" . }}
? !{{ include "topology-guard.cel.staysProtected" . }}
// A delete that could be refused, and has an excuse.
: {{ include "topology-guard.cel.isRefusable" . }}
? {{ include "topology-guard.cel.isExcused" . }}
// Any other delete that is checked or logged.
: {{ include "topology-guard.cel.isOfInterest" . }})
{{- end -}}
