// Package snapshot is plain data: the objects of a deletion, the evidence around them, and the time. It holds only what
// diagnosis uses, so that it can go into a bug report. Package collect takes one from a cluster, and Load from files.
package snapshot

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

// Snapshot is one reading.
type Snapshot struct {
	Now time.Time `json:"now"`
	// Namespace is the one that was read, or empty for all.
	Namespace string `json:"namespace,omitempty"`
	// Subject is the object that was asked about, if one was.
	Subject Subject `json:"subject,omitzero"`
	// Dump says that it comes from kubectl's output, which may cover any part of a cluster.
	Dump bool `json:"dump,omitempty"`

	Guard Source[Guard] `json:"guard,omitzero"`
	// CRDs are those that are being deleted. If they were not read, a provider's kinds may be missing from Kinds.
	CRDs       Source[[]Object] `json:"crds,omitzero"`
	Namespaces Source[[]Object] `json:"namespaces,omitzero"`
	Kinds      []Kind           `json:"kinds"`

	// Lookups are the references that lead out of Kinds.
	Lookups []Lookup `json:"lookups,omitempty"`
	// Elsewhere are the objects in other namespaces that name credentials.
	Elsewhere Source[[]Found] `json:"elsewhere,omitzero"`
	Events    Source[[]Event] `json:"events,omitzero"`

	Managers Source[clusterapi.Managers] `json:"managers,omitzero"`
	Leases   Source[[]clusterapi.Lease]  `json:"leases,omitzero"`
	Logs     []Log                       `json:"logs,omitempty"`

	Mutating    Source[[]clusterapi.Webhook] `json:"mutatingWebhooks,omitzero"`
	Validating  Source[[]clusterapi.Webhook] `json:"validatingWebhooks,omitzero"`
	Services    Source[[]clusterapi.Service] `json:"services,omitzero"`
	APIServices Source[[]APIService]         `json:"unavailableAPIs,omitzero"`
	Trials      []Trial                      `json:"dryRuns,omitempty"`

	// Searches look for what uses the templates that seem to have leaked.
	Searches Source[[]Search] `json:"searches,omitzero"`
}

// Subject names an object.
type Subject struct {
	Type      Type   `json:"type"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Guard is the rules in force.
type Guard struct {
	Config config.Text `json:"config"`
	// Installed is the metadata of the webhook configuration. It is nil if the rules come from elsewhere.
	Installed *metav1.ObjectMeta `json:"installed,omitempty"`
}

// Role says why a kind is in a snapshot, and so what it means if it could not be read.
type Role string

const (
	// Own is a kind of Cluster API or a provider. While one is hidden, nothing is released.
	Own Role = "own"
	// Asked is one that the user or a rule names, or that a terminating namespace still holds.
	Asked Role = "asked"
	// Other is any other. Only those of its objects that have to do with a Cluster are kept.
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
}

// The built-in types that play a part of their own.
var (
	NamespaceType = Type{Version: "v1", Resource: "namespaces", Kind: "Namespace", Role: Asked}
	SecretType    = Type{Version: "v1", Resource: "secrets", Kind: "Secret", Namespaced: true, Role: Other}
	CRDType       = Type{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions", Kind: "CustomResourceDefinition", Role: Asked,
	}
)

// NewType gives a resource its role.
func NewType(r discovery.Resource, role Role) Type {
	return Type{Group: r.Group, Version: r.Version, Resource: r.Resource, Kind: r.Kind, Namespaced: r.Namespaced, Role: role}
}

// GroupResource names it in any version.
func (t Type) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: t.Group, Resource: t.Resource}
}

// Is reports whether they are the same resource.
func (t Type) Is(other Type) bool { return t.GroupResource() == other.GroupResource() }

// API is the type as requests need it.
func (t Type) API() discovery.Resource {
	return discovery.Resource{GroupVersionResource: t.GroupResource().WithVersion(t.Version), Kind: t.Kind, Namespaced: t.Namespaced}
}

// CRD is the type as package clusterapi knows it.
func (t Type) CRD() clusterapi.CRD {
	return clusterapi.CRD{GroupResource: t.GroupResource(), Provider: t.Provider}
}

// Kind is a type and its objects.
type Kind struct {
	Type    Type             `json:"type"`
	Objects Source[[]Object] `json:"objects,omitzero"`
}

// Found is an object that was read apart from its kind.
type Found struct {
	Type   Type   `json:"type"`
	Object Object `json:"object"`
}

// Lookup is the search for one object. A Result that was read, and is nil, says that there is none.
type Lookup struct {
	Reference clusterapi.Reference `json:"reference"`
	Result    Source[*Found]       `json:"result"`
}

// Log is what a manager has last written about the objects of a deletion.
type Log struct {
	// Manager is its namespace and name.
	Manager string            `json:"manager"`
	Lines   Source[[]LogLine] `json:"lines"`
}

// LogLine is a manager's last word on an object.
type LogLine struct {
	Object clusterapi.Reference `json:"object"`
	Text   string               `json:"text"`
	Error  bool                 `json:"error,omitempty"`
	// First is when the unbroken run of such errors began.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Trial is a dry run of removing an object's finalizers.
type Trial struct {
	Object types.UID `json:"object"`
	// Refusal is what admission answered, or empty if it let the write through.
	Refusal Source[string] `json:"refusal"`
}

// Search is the look through one kind, in all namespaces or in one, for mentions of templates.
type Search struct {
	Where string        `json:"where"`
	Uses  Source[[]Use] `json:"uses"`
}

// Use is one mention of a template.
type Use struct {
	Template clusterapi.Reference `json:"template"`
	By       clusterapi.Reference `json:"by"`
}
