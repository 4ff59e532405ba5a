package capi

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

// Role says why a kind is in a snapshot, and so what it means if it could not be read.
type Role string

const (
	// Own is a kind of Cluster API or a provider. While one is hidden, nothing is released.
	Own Role = "own"
	// Asked is a kind that the user or a rule names, or that a terminating namespace still holds.
	Asked Role = "asked"
	// Other is any other kind. Of its objects, only those that have to do with a Cluster are kept.
	Other Role = "other"
)

// Type is a resource.
type Type struct {
	Group      string `json:"group,omitempty"`
	Version    string `json:"version,omitempty"`
	Resource   string `json:"resource"`
	Kind       string `json:"kind,omitempty"`
	Namespaced bool   `json:"namespaced,omitempty"`
	Role       Role   `json:"role"`
	// Provider is the ProviderLabel of its CRD.
	Provider string `json:"provider,omitempty"`
	// Home is the namespace of its manager, if its CRD says.
	Home string `json:"home,omitempty"`
}

// The built-in types that play a part of their own.
var (
	NamespaceType = Type{Version: "v1", Resource: "namespaces", Kind: "Namespace", Role: Asked}
	ClusterType   = Type{Group: Group, Resource: Clusters.Resource, Kind: ClusterKind, Namespaced: true, Role: Own}
	SecretType    = Type{Version: "v1", Resource: "secrets", Kind: "Secret", Namespaced: true, Role: Other}
	CRDType       = Type{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions", Kind: "CustomResourceDefinition", Role: Asked,
	}
)

// NewType gives a resource its role.
func NewType(r Resource, role Role) Type {
	return Type{Group: r.Group, Version: r.Version, Resource: r.Resource, Kind: r.Kind, Namespaced: r.Namespaced, Role: role}
}

// TypeOfResource gives a resource that the user has named the role that its API group tells.
func TypeOfResource(r Resource) Type {
	if IsInDomain(r.Group) {
		return NewType(r, Own)
	}
	return NewType(r, Asked)
}

// GroupResource names it in any version.
func (t Type) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: t.Group, Resource: t.Resource}
}

// Is reports whether they are the same resource.
func (t Type) Is(other Type) bool { return t.GroupResource() == other.GroupResource() }

// API is the type as requests need it.
func (t Type) API() Resource {
	return Resource{GroupVersionResource: t.GroupResource().WithVersion(t.Version), Kind: t.Kind, Namespaced: t.Namespaced}
}

// CRD is as much of the type as its CRD's metadata tells.
func (t Type) CRD() CRD {
	return CRD{GroupResource: t.GroupResource(), Provider: t.Provider, Home: t.Home}
}

// TypeOfCRD has as much as a CRD's metadata says: no version, kind or scope.
func TypeOfCRD(meta *metav1.ObjectMeta) Type {
	crd, ours := ReadCRD(meta)
	t := Type{Group: crd.Group, Resource: crd.Resource, Role: Other, Provider: crd.Provider, Home: crd.Home}
	if ours {
		t.Role = Own
	}
	return t
}

// Facts returns what is known of the kind, and its provider.
func (t Type) Facts() (*providers.Provider, providers.Kind) {
	return providers.Of(t.Group, t.Kind, t.Provider)
}

// IsManagedControlPlane reports whether a kind is a control plane that a cloud runs, such as an AWSManagedControlPlane.
func IsManagedControlPlane(kind string) bool {
	_, facts := providers.Of("controlplane."+Group, kind, "")
	return facts.IsManaged || strings.HasSuffix(kind, "ManagedControlPlane")
}
