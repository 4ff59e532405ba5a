package plane

import (
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Cluster API's names, written out so that a mistake in the product's defaults cannot hide.
const (
	Manager                    = "system:serviceaccount:capi-system:capi-manager"
	OwnedLabel                 = "topology.cluster.x-k8s.io/owned"
	MoveAnnotation             = "clusterctl.cluster.x-k8s.io/delete-for-move"
	MachineSetFinalizer        = "machineset.topology.cluster.x-k8s.io"
	MachineDeploymentFinalizer = "machinedeployment.topology.cluster.x-k8s.io"
)

// ClusterAPIDir is Cluster API's source, which holds its manifests.
func ClusterAPIDir() (string, error) { return ModuleDir("hack/capi", "sigs.k8s.io/cluster-api") }

// InstallClusterAPI installs the real CRDs of the named resources of cluster.x-k8s.io.
func (p *Plane) InstallClusterAPI(resources ...string) error {
	dir, err := ClusterAPIDir()
	if err != nil {
		return err
	}
	var files []string
	for _, resource := range resources {
		files = append(files, filepath.Join(dir, "core/config/crd/bases", "cluster.x-k8s.io_"+resource+".yaml"))
	}
	return p.InstallCRDs(files...)
}

// CreateManagerAccount makes the ServiceAccount of Manager.
func (p *Plane) CreateManagerAccount() error {
	return p.ApplyYAML("apiVersion: v1\nkind: Namespace\nmetadata: {name: capi-system}\n---\n" +
		"apiVersion: v1\nkind: ServiceAccount\nmetadata: {namespace: capi-system, name: capi-manager}")
}

// WorkerYAML is a topology-owned MachineSet or MachineDeployment with no finalizer, as Cluster API creates them.
func WorkerYAML(kind, namespace, name string) string {
	return fmt.Sprintf(`apiVersion: cluster.x-k8s.io/v1beta2
kind: %s
metadata:
  namespace: %s
  name: %s
  labels:
    cluster.x-k8s.io/cluster-name: prod
    topology.cluster.x-k8s.io/owned: ""
spec:
  clusterName: prod
  replicas: 3
  selector:
    matchLabels: {cluster.x-k8s.io/cluster-name: prod}
  template:
    metadata:
      labels: {cluster.x-k8s.io/cluster-name: prod}
    spec:
      clusterName: prod
      bootstrap: {dataSecretName: prod-bootstrap}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: TestMachineTemplate, name: prod-workers}
`, kind, namespace, name)
}

// Object parses a manifest that the caller wrote, and so panics if it is not one.
func Object(manifest string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), obj); err != nil {
		panic(err)
	}
	return obj
}

// ProviderCRD is a schemaless CRD with the labels that clusterctl gives a provider's.
func ProviderCRD(provider, group, kind string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[4]ss.%[2]s
  labels: {cluster.x-k8s.io/v1beta2: v1beta2, cluster.x-k8s.io/provider: %[1]s}
spec:
  group: %[2]s
  names: {kind: %[3]s, plural: %[4]ss}
  scope: Namespaced
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, provider, group, kind, strings.ToLower(kind))
}
