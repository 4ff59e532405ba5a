package clusterapi

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRD is a kind of Cluster API or a provider.
type CRD struct {
	schema.GroupResource
	// Provider is its ProviderLabel, or empty if that is unknown.
	Provider string
}

// ReadCRD reports false for a CRD that is someone else's. A provider may use any group, but must label its CRDs with
// the contracts that it meets.
func ReadCRD(meta *metav1.ObjectMeta) (crd CRD, ours bool) {
	crd = CRD{schema.ParseGroupResource(meta.Name), meta.Labels[ProviderLabel]}
	if crd.Group == Group || crd.Group == "addons."+Group && strings.HasPrefix(crd.Resource, "clusterresourceset") {
		crd.Provider = cmp.Or(crd.Provider, CoreProvider)
	}
	for label := range meta.Labels {
		ours = ours || strings.HasPrefix(label, Group+"/v")
	}
	return crd, !slices.Contains(tooling, crd.Group) && (ours || strings.HasSuffix(meta.Name, "."+Group))
}

// tooling are the groups that install and extend Cluster API. They hold no part of a cluster.
var tooling = []string{"clusterctl." + Group, "operator." + Group, "runtime." + Group}

// Claims reports whether a finalizer on the kind looks like one of Cluster API or a provider.
func (c CRD) Claims(finalizer string) bool {
	return strings.Contains(finalizer, Group) || c.Group != "" && strings.Contains(finalizer, c.Group)
}

// Manager is the Deployment of a provider's controllers.
type Manager struct{ *appsv1.Deployment }

// Provider is its ProviderLabel. Only the core manager is ever found without one.
func (m Manager) Provider() string { return cmp.Or(m.Labels[ProviderLabel], CoreProvider) }

// User is the name under which it writes.
func (m Manager) User() string {
	return "system:serviceaccount:" + m.Namespace + ":" + cmp.Or(m.Spec.Template.Spec.ServiceAccountName, "default")
}

// Ready reports whether a replica is.
func (m Manager) Ready() bool { return m.Status.ReadyReplicas > 0 }

func (m Manager) String() string { return m.Namespace + "/" + m.Name }

// IsManager tells a manager from the other programs that a provider ships under its label.
func IsManager(deployment *appsv1.Deployment) bool {
	return deployment.Name != "azureserviceoperator-controller-manager"
}

// Managers are those of a cluster.
type Managers []Manager

// Of returns those that remove a finalizer from the kind, or with "*" any finalizer. The CRD's provider removes all,
// even those whose names it has borrowed. The exceptions are the two IPAM kinds: they are core's, which removes nothing there.
func (ms Managers) Of(crd CRD, finalizer string) Managers {
	ipam := crd.Group == "ipam."+Group && strings.HasPrefix(crd.Resource, "ipaddress")
	return slices.DeleteFunc(slices.Clone(ms), func(m Manager) bool {
		if !ipam {
			return m.Provider() != crd.Provider
		}
		kind, _, _ := strings.Cut(m.Provider(), "-")
		return kind != "ipam" && kind != "infrastructure" || finalizer != "*" && (kind == "infrastructure") != strings.Contains(finalizer, "infrastructure.")
	})
}
