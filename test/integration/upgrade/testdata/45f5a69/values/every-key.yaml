# Values of format version 1, each unlike its default. Never change this file: users have stored its like.
mode: deny
releasers: ["system:serviceaccount:capi-*:capi-manager", "o'brien"]
rules:
  machinesets: {mode: restore, releasers: []}
  machinedeployments: null
  machines: {enabled: true}
  backups:
    resource: persistentvolumeclaims
    selector:
      matchLabels: {backup: required}
      matchExpressions: [{key: tier, operator: NotIn, values: [scratch]}]
    finalizers: [example.com/backup, example.com/index]
    handover: {annotation: example.com/moving, requires: {verb: delete, resource: namespaces}}
    mode: audit
    releasers: [backup]
  widgets: {group: example.com, resource: widgets, finalizers: [widget.example.com], inject: true}
backfill: {enabled: false, stuckAfter: 1h30m}
expectations: {enabled: true, window: 90s, resources: [{group: batch, resource: jobs}]}
events: {enabled: false}
tls:
  source: certManager
  certManager: {issuerRef: {name: corp, kind: ClusterIssuer, group: cert-manager.io}, duration: 720h, renewBefore: 240h}
webhook: {port: 10250, timeoutSeconds: 30, namespaceSelector: {matchLabels: {fleet: prod}}, annotations: {a: b}}
service: {annotations: {a: b}}
health: {port: 9081}
metrics:
  port: 9080
  serviceMonitor: {enabled: true, interval: 1m, labels: {a: b}}
  prometheusRule: {enabled: true, labels: {a: b}}
  dashboard: {enabled: true, labels: {a: b}}
networkPolicy: {enabled: true, webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}], metricsFrom: [{namespaceSelector: {}}]}
helmTest: {enabled: false}
image: {repository: example.com/guard, tag: v1, pullPolicy: Always}
imagePullSecrets: [{name: pull}]
replicaCount: 3
podDisruptionBudget: {minAvailable: 50%}
shutdownDelaySeconds: 10
logLevel: debug
extraArgs: [--log-level=error]
resources: {limits: {cpu: 500m}}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {}}
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
priorityClassName: system-cluster-critical
hostNetwork: true
podSecurityContext: {runAsUser: 1000}
securityContext: {runAsGroup: 1000}
serviceAccount: {create: false, name: mine, annotations: {a: b}}
podAnnotations: {a: b}
podLabels: {a: b}
commonLabels: {c: d}
nameOverride: guard
fullnameOverride: the-guard
global: {anything: true}
enabled: true
