// Package snapshot is plain data: the objects of a deletion, the evidence around them, and the time. It holds only what
// diagnosis uses, so that it can go into a bug report. Package collect takes one from a cluster, and Load from files.
package snapshot

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
)

// Snapshot is one reading of a cluster.
type Snapshot struct {
	Now time.Time `json:"now"`
	// Namespace is the namespace that was read, or empty for all.
	Namespace string `json:"namespace,omitempty"`
	// Subject is the object that was asked about, if one was.
	Subject Subject `json:"subject,omitzero"`
	// Dump says that it comes from kubectl's output, which may cover any part of a cluster.
	Dump bool `json:"dump,omitempty"`

	// Skipped are the files, and the objects in them, that could not be read.
	Skipped []SkippedFile `json:"skipped,omitempty"`

	Guard Source[Guard] `json:"guard,omitzero"`
	// CRDs holds the CRDs that are being deleted. If CRDs were not read, a provider's kinds may be missing from Kinds.
	CRDs       Source[[]capi.Record] `json:"crds,omitzero"`
	Namespaces Source[[]capi.Record] `json:"namespaces,omitzero"`
	Kinds      []Kind                `json:"kinds"`

	// Lookups are the references that lead out of Kinds.
	Lookups []Lookup `json:"lookups,omitempty"`
	// OwnersGone are the owners of blockers, of any kind, that were looked up and do not exist.
	OwnersGone []types.UID `json:"ownersGone,omitempty"`
	// Elsewhere are the objects in other namespaces that name credentials.
	Elsewhere Source[[]Found] `json:"elsewhere,omitzero"`
	Events    Source[[]Event] `json:"events,omitzero"`

	// Nodes are the provider IDs of this cluster's own Nodes, as far as they are those of machines in Kinds.
	Nodes Source[[]string] `json:"nodes,omitzero"`
	// Uninstalling are the Helm releases of live Clusters whose uninstall has failed.
	Uninstalling Source[[]HelmRelease] `json:"uninstalling,omitzero"`

	Managers Source[capi.Managers] `json:"managers,omitzero"`
	Leases   Source[[]capi.Lease]  `json:"leases,omitzero"`
	Logs     []Log                 `json:"logs,omitempty"`

	Mutating    Source[[]capi.Webhook] `json:"mutatingWebhooks,omitzero"`
	Validating  Source[[]capi.Webhook] `json:"validatingWebhooks,omitzero"`
	Services    Source[[]capi.Service] `json:"services,omitzero"`
	APIServices Source[[]APIService]   `json:"unavailableAPIs,omitzero"`
	Trials      []Trial                `json:"dryRuns,omitempty"`

	// Searches look for what uses the templates that seem to have leaked.
	Searches Source[[]Search] `json:"searches,omitzero"`
}

// SkippedFile is a file that could not be read.
type SkippedFile struct {
	Name  string `json:"name"`
	Error string `json:"error"`
	// MayMatter says that it speaks of Cluster API, or of a deletion.
	MayMatter bool `json:"mayMatter,omitempty"`
}

// MayLackObjects reports whether an object may be in a file that was skipped.
func (s *Snapshot) MayLackObjects() bool {
	return slices.ContainsFunc(s.Skipped, func(file SkippedFile) bool { return file.MayMatter })
}

// KnowsTime reports whether Now is the time of the reading. In files it is only their newest time, unless a Lease shows the clock.
func (s *Snapshot) KnowsTime() bool { return !s.Dump || len(s.Leases.OrEmpty()) > 0 }

// Subject names an object.
type Subject struct {
	Type      capi.Type `json:"type"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
}

// Guard is the rules in force.
type Guard struct {
	Config config.Text `json:"config"`
	// Installed is the metadata of the webhook configuration. It is nil if the rules come from elsewhere.
	Installed *metav1.ObjectMeta `json:"installed,omitempty"`
}

// Kind is a type and its objects.
type Kind struct {
	Type    capi.Type             `json:"type"`
	Objects Source[[]capi.Record] `json:"objects,omitzero"`
}

// Every stands for the resources of an API group that did not say which it has, or for the groups if none did.
const Every = "*"

// CompareKinds orders them by their resources.
func CompareKinds(a, b Kind) int {
	return strings.Compare(a.Type.GroupResource().String(), b.Type.GroupResource().String())
}

// Found is an object that was read apart from its kind.
type Found struct {
	Type   capi.Type   `json:"type"`
	Object capi.Record `json:"object"`
}

// Lookup is the search for one object. A Result that was read, and is nil, says that there is none.
type Lookup struct {
	Reference capi.Reference `json:"reference"`
	Result    Source[*Found] `json:"result"`
}

// Log is what a manager has last written about the objects of a deletion.
type Log struct {
	// Manager is its namespace and name.
	Manager string            `json:"manager"`
	Lines   Source[[]LogLine] `json:"lines"`
	// Gap says what of the log could not be taken in, so that its silence means nothing.
	Gap string `json:"gap,omitempty"`
}

// LogLine is a manager's last error about an object, or its last other line.
type LogLine struct {
	Object capi.Reference `json:"object"`
	Text   string         `json:"text"`
	Error  bool           `json:"error,omitempty"`
	Last   time.Time      `json:"last"`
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
	Template capi.Reference `json:"template"`
	By       capi.Reference `json:"by"`
}

// Latest returns the last of some times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
