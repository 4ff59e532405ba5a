# What happens when someone strips a protected finalizer from a live object:
#   restore  put it back, and let the rest of the request through
#   deny     refuse the request
#   audit    change and refuse nothing; warn, and log what restore would have done
# It holds for every rule that has no mode of its own, and for deletes: restore and deny refuse those, and audit only warns.
mode: restore

# The controllers that own the finalizers, and remove them when their cleanup is done. Whole user names;
# * matches within one colon-separated part. If this is wrong, deletions wait until it is put right.
releasers:
  - system:serviceaccount:capi-system:capi-manager

# A ServiceAccount that may delete anything of Cluster API is taken for a tool such as Flux, and is refused as a person is.
# The users in this list are controllers whatever their permissions. The default, in the chart's files/known.yaml, has the
# usual providers, the Cluster API operator, Rancher, Turtles and HyperShift. A list of yours takes its place.
# topology-guard doctor prints the whole list if a provider is missing from it.
# controllers: [system:serviceaccount:acme-system:acme-manager]

# A map, so that --set and layered values files merge. A rule may set its own mode and releasers.
rules:
  machinesets:
    enabled: true
    group: cluster.x-k8s.io
    resource: machinesets
    # A label selector. Without one the rule covers every object.
    selector: &topology
      matchExpressions: [{key: topology.cluster.x-k8s.io/owned, operator: Exists}]
    finalizers: [machineset.topology.cluster.x-k8s.io]
    # true: every live object in scope must carry the finalizers. Set it only if a releaser will remove them.
    # Cluster API 1.15 and later do not use this one.
    inject: false
    # Up to 1.14, two controllers of Cluster API each add a finalizer, and can overwrite the other's. So a releaser's write
    # that adds one of these to a live object gets back what it dropped.
    restoreWhenAdding: ["*"]
    # Lets clusterctl move take the object away. It marks the object first, and needs this permission anyway.
    handover: &move
      annotation: clusterctl.cluster.x-k8s.io/delete-for-move
      requires: {verb: delete, group: cluster.x-k8s.io, resource: clusters}
  machinedeployments:
    enabled: true
    group: cluster.x-k8s.io
    resource: machinedeployments
    selector: *topology
    finalizers: [machinedeployment.topology.cluster.x-k8s.io]
    inject: false
    restoreWhenAdding: ["*"]
    handover: *move

  # Every other finalizer, on every kind of Cluster API and its providers. Real machines hang on these.
  # The keys in comments are its defaults, and any that you set takes the place of one.
  cluster-api:
    enabled: true
    # groups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io,
    #          bootstrap.cluster.x-k8s.io, ipam.cluster.x-k8s.io, addons.cluster.x-k8s.io,
    #          vmware.infrastructure.cluster.x-k8s.io, rke.cattle.io, rke-machine.cattle.io]
    # resource: "*"
    # finalizers: ["*"]
    # Beside the releasers, any ServiceAccount may remove, and is logged. A person needs a reason. So does a tool
    # that removes a finalizer of Cluster API or a provider; see controllers.
    # If you give this rule releasers of its own, the default is false, and only they may remove.
    # anyController: true
    # restoreWhenAdding: [machineset.topology.cluster.x-k8s.io, machinedeployment.topology.cluster.x-k8s.io]
    # handover: *move

  # These take one finalizer each from that rule, and let only the top-level releasers remove it.
  machines:
    enabled: false
    group: cluster.x-k8s.io
    resource: machines
    finalizers: [machine.cluster.x-k8s.io]
    handover: *move
  clusters:
    enabled: false
    group: cluster.x-k8s.io
    resource: clusters
    finalizers: [cluster.cluster.x-k8s.io]
    handover: *move
  machinesets-core:
    enabled: false
    group: cluster.x-k8s.io
    resource: machinesets
    finalizers: [cluster.x-k8s.io/machineset]
    restoreWhenAdding: [machineset.topology.cluster.x-k8s.io]
    handover: *move
  machinedeployments-core:
    enabled: false
    group: cluster.x-k8s.io
    resource: machinedeployments
    finalizers: [cluster.x-k8s.io/machinedeployment]
    restoreWhenAdding: [machinedeployment.topology.cluster.x-k8s.io]
    handover: *move

# Checks deletes: it refuses one that takes part of a protected Cluster, or that would leave a deletion stuck, such as that of
# credentials before the machines. While no replica answers, people and tools cannot delete most parts of any Cluster.
# It covers the providers in rules.cluster-api.groups.
deletionOrder:
  # It follows mode, unless you set it:
  #   deny   refuse it
  #   audit  let it through; warn, and log it
  #   off    check and log no delete
  # mode: deny
  # Covers credentials and workload clusters' keys too. The service is then shown each such Secret that is deleted; see docs/security.md.
  secrets: true

protection:
  # A label selector for the Clusters that must not be deleted. Left empty, it is the label topology-guard.io/protect, with
  # any value but "false", "no" and "0". That is not written here, as Helm would merge it into yours.
  # examples/values/protect-all.yaml protects every Cluster that has not opted out.
  selector: {}

backfill:
  # Feeds the topology_guard_objects and _stuck_deletions gauges. Under a rule that injects, it adds what admission missed.
  enabled: true
  # A protected object, a Cluster or a Machine that has been terminating for this long counts as stuck. Node drains can take a while.
  stuckAfter: 30m
  # On each replica. A patch wakes the object's controllers, so a first install must not send them all at once.
  patchesPerSecond: 20

expectations:
  # Writes a receipt when a child labelled topology-guard.io/expected=true is deleted. Nothing else is touched.
  enabled: true
  # Older children get no receipt: their controller saw them long ago.
  window: 10m
  # A resource whose CRD is absent is no error.
  resources:
    - {group: "", resource: pods}
    - {group: cluster.x-k8s.io, resource: machines}
    - {group: cluster.x-k8s.io, resource: machinesets}

events:
  # Puts restores, denials and permitted removals on the object as Events, for kubectl describe.
  enabled: true

tls:
  # certManager  cert-manager issues the certificate and injects its CA
  # secret       you provide a kubernetes.io/tls Secret
  # helm         Helm makes a ten-year certificate and keeps it across upgrades. Not for GitOps tools that
  #              render without a cluster: they would get a new one each time.
  source: certManager
  # With source: secret. The certificate must be valid for <fullname>.<namespace>.svc.
  secretName: ""
  # With source: secret. Base64 PEM; leave it empty if something else injects it, as OpenShift does.
  caBundle: ""
  certManager:
    # Your own issuer, such as {name: corp-ca, kind: ClusterIssuer}. It must fill in the Secret's ca.crt.
    # When empty, the chart makes a CA of its own.
    issuerRef: {}
    duration: 2160h
    renewBefore: 720h

webhook:
  port: 9443
  # How long the API server waits for a replica that hangs. The chart lowers it where the webhooks of one resource
  # would add up past a request's deadline: to 10 for one rule that restores, 6 for two, 4 for three.
  timeoutSeconds: 5
  # Limits every webhook, and backfill, to the namespaces that match.
  namespaceSelector: {}
  # For both webhook configurations.
  annotations: {}

service:
  annotations: {}

health:
  port: 8081

metrics:
  port: 8080
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    # Each alert's runbook_url is this, then # and its name in lower case. Point it at your copy of that page.
    runbookURL: docs/troubleshooting.md
    labels: {}
  # A ConfigMap that Grafana's sidecar finds by its labels.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

networkPolicy:
  # Limits ingress to the webhook and metrics ports. An empty list of peers admits every source.
  enabled: false
  # The API server's addresses, such as [{ipBlock: {cidr: 192.0.2.0/24}}].
  webhookFrom: []
  metricsFrom: []

selfTest:
  # Each replica has the API server call the service, by a dry run, for the alert TopologyGuardUnreachable.
  enabled: true
  interval: 1m

helmTest:
  # helm test runs doctor, under a ServiceAccount of its own. Turn this off to do without that account and its permissions,
  # or if you apply the output of helm template, which includes the test's pod.
  enabled: true

# A released chart names its image here. With the chart in a checkout, build and push one; see docs/install.md.
image:
  repository: registry.invalid/topology-guard
  # Defaults to the chart's appVersion. Upgrade the image with the chart. In a file, quote a tag such as "1.10".
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
# A parent chart's global.imageRegistry replaces the registry in image.repository, and its global.imagePullSecrets are
# added. global.image.registry and global.image.pullSecrets work too.

# Two, so that a node drain or an upgrade leaves one serving.
replicaCount: 2
podDisruptionBudget:
  enabled: true
  # Not minAvailable, which with one replica would block the drains that Cluster API needs.
  maxUnavailable: 1
# How long a pod keeps serving after SIGTERM, while its endpoint is withdrawn. One that has been busy then waits for up to
# 100 seconds more, until the API server has dropped its connections.
shutdownDelaySeconds: 5
# debug, info or error. Audit lines are written at every level.
logLevel: info
extraArgs: []

# From the measurements in docs/performance.md. There is no CPU limit, as throttling would delay writes.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}

nodeSelector: {}
# The same nodes that Cluster API's own manager may run on.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
affinity: {}
# When empty, replicas prefer different nodes and zones.
topologySpreadConstraints: []
priorityClassName: ""
# For clusters whose API server cannot reach pods. It is outside the restricted Pod Security level.
hostNetwork: false

podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccount:
  create: true
  # Defaults to the full name.
  name: ""
  annotations: {}

podAnnotations: {}
podLabels: {}
commonLabels: {}
nameOverride: ""
fullnameOverride: ""
# Where the namespaced objects go, in place of the Helm release's namespace. It must exist.
namespaceOverride: ""
