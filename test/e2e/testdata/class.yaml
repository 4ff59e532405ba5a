# A ClusterClass for the provider in provider_test.go.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: TestClusterTemplate
metadata: {name: class}
spec: {template: {spec: {region: local, secretRef: {name: prod-credentials}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: prod-credentials, labels: {clusterctl.cluster.x-k8s.io/move: ""}}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: TestControlPlaneTemplate
metadata: {name: class}
spec: {template: {spec: {flavour: plain}}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: TestConfigTemplate
metadata: {name: class}
spec: {template: {spec: {flavour: plain}}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: TestMachineTemplate
metadata: {name: class}
spec: {template: {spec: {size: small}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: class}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: TestClusterTemplate, name: class}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: TestControlPlaneTemplate, name: class}
    # So that one template is in use by the control plane alone.
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: TestMachineTemplate, name: class}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: TestConfigTemplate, name: class}
        infrastructure:
          templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: TestMachineTemplate, name: class}
