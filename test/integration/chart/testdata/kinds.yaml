# The least that makes a valid object of each resource that has a subresource to update, by group/resource.
/namespaces: {}
/nodes: {}
/persistentvolumeclaims: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}
/persistentvolumes: {spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, hostPath: {path: /absent}}}
/pods: {spec: &pod {containers: [{name: c, image: c}]}}
/replicationcontrollers: {spec: {template: &template {metadata: {labels: {a: b}}, spec: *pod}}}
/resourcequotas: {}
/services: {spec: {clusterIP: None}}
admissionregistration.k8s.io/validatingadmissionpolicies:
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [absent.test], apiVersions: [v1], resources: [a], operations: [CREATE]}]}
    validations: [{expression: "true"}]
apiextensions.k8s.io/customresourcedefinitions:
  metadata: {name: samples.subresources.test}
  spec:
    group: subresources.test
    names: {kind: Sample, plural: samples}
    scope: Cluster
    versions: [{name: v1, served: false, storage: true, schema: {openAPIV3Schema: {type: object}}}]
apiregistration.k8s.io/apiservices:
  metadata: {name: v1.local.test}
  spec: {group: local.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1}
apps/daemonsets: &workload {spec: {selector: {matchLabels: {a: b}}, template: *template}}
apps/deployments: *workload
apps/replicasets: *workload
apps/statefulsets: *workload
autoscaling/horizontalpodautoscalers: {spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
batch/jobs: &job {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}
batch/cronjobs: {spec: {schedule: "@yearly", jobTemplate: *job}}
certificates.k8s.io/certificatesigningrequests:
  spec:
    signerName: test.io/signer
    usages: [client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlISE1IRUNBUUF3RHpFTk1Bc0dBMVVFQXd3RWRHVnpkREJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSApBMElBQk9FNXRlMUQ2RDFTT1Y5VnBVcjdWVlNYOFlyNlBoWnY3bWlNaHBUY25ZOW1wRld3TFJRSnpiVmFRaEtkCmpYWDE4WGgraHlMS3BGODV4QTlrcVNWUTZpcWdBREFLQmdncWhrak9QUVFEQWdOR0FEQkRBaDhpbkJSM0NQYU0KVE9EclZDMnBpL3dSZXBKV2dTZDhXaGRicnpHVGpBQzlBaUFJUjY2V2xvZG8xZmJqRHhOYWQySVh4SWxxcVNiMQpUcmFJbmgzdVlZeEZVdz09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
certificates.k8s.io/podcertificaterequests:
  spec:
    signerName: test.io/signer
    podName: a
    podUID: a
    serviceAccountName: a
    serviceAccountUID: a
    nodeName: a
    nodeUID: a
    stubPKCS10Request: MIHHMHECAQAwDzENMAsGA1UEAwwEdGVzdDBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABOE5te1D6D1SOV9VpUr7VVSX8Yr6PhZv7miMhpTcnY9mpFWwLRQJzbVaQhKdjXX18Xh+hyLKpF85xA9kqSVQ6iqgADAKBggqhkjOPQQDAgNGADBDAh8inBR3CPaMTODrVC2pi/wRepJWgSd8WhdbrzGTjAC9AiAIR66Wlodo1fbjDxNad2IXxIlqqSb1TraInh3uYYxFUw==
flowcontrol.apiserver.k8s.io/flowschemas: {spec: {priorityLevelConfiguration: {name: catch-all}}}
flowcontrol.apiserver.k8s.io/prioritylevelconfigurations: {spec: {type: Limited, limited: {limitResponse: {type: Reject}}}}
networking.k8s.io/ingresses: {spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
networking.k8s.io/servicecidrs: {spec: {cidrs: [127.78.0.0/24]}}
policy/poddisruptionbudgets: {}
resource.k8s.io/devicetaintrules: {spec: {taint: {key: test.io/a, effect: NoSchedule}}}
resource.k8s.io/resourceclaims: {spec: {devices: {}}}
storage.k8s.io/csinodes: {spec: {drivers: []}}
storage.k8s.io/volumeattachments: {spec: {attacher: test.io, nodeName: a, source: {persistentVolumeName: a}}}
storagemigration.k8s.io/storageversionmigrations: {spec: {resource: {resource: absent}}}
# Custom resources, one of them in a group that looks built in.
cluster.x-k8s.io/clusters: {spec: {paused: true}}
lookalike.k8s.io/widgets: {}
