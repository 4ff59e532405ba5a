package snapshot

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// maxMessage is room for a list of pods or of kinds.
const maxMessage = 4000

// Event is a Kubernetes Event, of any type.
type Event struct {
	Object  types.UID `json:"object"`
	Warning bool      `json:"warning,omitempty"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	// Author is the component that wrote it.
	Author string    `json:"author,omitempty"`
	Last   time.Time `json:"last"`
	// About and Decision are set only in our own Events.
	About capi.Reference `json:"about,omitzero"`
	webhooks.Decision
}

// IsOurs reports whether the service has written it, with one of those reasons.
func (e Event) IsOurs(reasons ...string) bool {
	return e.Author == webhooks.EventAuthor && slices.Contains(reasons, e.Reason)
}

// NewEvent reads an Event that was written through either API.
func NewEvent(e *corev1.Event) Event {
	first := cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.LastTimestamp.Time, e.CreationTimestamp.Time)
	last := Latest(first, e.LastTimestamp.Time)
	if e.Series != nil {
		last = Latest(last, e.Series.LastObservedTime.Time)
	}
	event := Event{
		Object: e.InvolvedObject.UID, Warning: e.Type == corev1.EventTypeWarning, Reason: e.Reason, Message: text.Cut(e.Message, maxMessage),
		Author: cmp.Or(e.Source.Component, e.ReportingController), Last: last.UTC(),
	}
	if event.Author == webhooks.EventAuthor {
		event.About = capi.Reference{Namespace: e.InvolvedObject.Namespace, Kind: e.InvolvedObject.Kind, Name: e.InvolvedObject.Name}
		event.Decision = webhooks.DecisionIn(e.Annotations)
	}
	return event
}

// HelmRelease is one revision of a release.
type HelmRelease struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Revision  string `json:"revision"`
}

// APIService is an APIService that is not available.
type APIService struct {
	Name    string           `json:"name"`
	Service capi.ServiceName `json:"service"`
	Message string           `json:"message"`
}

// AppendAPIService reads one's JSON, and adds it to the list if it is not available.
func AppendAPIService(unavailable []APIService, raw []byte) ([]APIService, error) {
	var whole struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Service capi.ServiceName `json:"service"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(raw, &whole); err != nil {
		return nil, err
	}
	for _, c := range capi.ReadState(raw).Conditions {
		if c.Type == "Available" && c.Status != "True" {
			return append(unavailable, APIService{whole.Metadata.Name, whole.Spec.Service, cmp.Or(c.Message, c.Reason)}), nil
		}
	}
	return unavailable, nil
}

// Templates are the templates that a Search looks for, by name.
type Templates map[string][]capi.Reference

// Add adds one.
func (ts Templates) Add(template capi.Reference) {
	ts[template.Name] = append(ts[template.Name], template)
}

// UsesIn returns the mentions in an object's JSON. Its metadata and status tell of the past, and so do not count.
func (ts Templates) UsesIn(kind string, raw []byte) (uses []Use, err error) {
	var whole providers.Fields
	if err := json.Unmarshal(raw, (*map[string]any)(&whole)); err != nil {
		return nil, err
	}
	meta := whole.Object("metadata")
	by := capi.Reference{Namespace: meta.Text("namespace"), Kind: kind, Name: meta.Text("name")}
	delete(whole, "metadata")
	delete(whole, "status")
	for _, template := range capi.Mentions(whole, by.Namespace, ts) {
		uses = append(uses, Use{template, by})
	}
	return uses, nil
}
