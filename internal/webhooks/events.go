package webhooks

import (
	"strings"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// EventAuthor is the component as which the service writes Events.
const EventAuthor = "topology-guard"

// The reasons of the Events that the commands read.
const (
	DeleteRefused = "DeletionRefused"
	RemovalDenied = "FinalizerRemovalDenied"
	EditRefused   = "EditRefused"
)

// Refusals are all of those.
var Refusals = []string{DeleteRefused, RemovalDenied, EditRefused}

// An Event's annotations have the facts of its message, so that no program need parse that.
const (
	userAnnotation     = "topology-guard.io/user"
	groundAnnotation   = "topology-guard.io/reason"
	neededByAnnotation = "topology-guard.io/needed-by"
)

// Decision is what one of our Events tells of.
type Decision struct {
	User string `json:"user,omitempty"`
	// Ground is the reason in the audit log, and NeededBy names the objects for whose sake a delete was refused.
	Ground   policy.Reason `json:"ground,omitempty"`
	NeededBy []string      `json:"neededBy,omitempty"`
}

// Annotations returns those of its Event.
func (d Decision) Annotations() map[string]string {
	return map[string]string{userAnnotation: d.User, groundAnnotation: string(d.Ground), neededByAnnotation: strings.Join(d.NeededBy, ",")}
}

// DecisionIn reads an Event's annotations. The result is zero for anyone else's Event.
func DecisionIn(annotations map[string]string) Decision {
	d := Decision{User: annotations[userAnnotation], Ground: policy.Reason(annotations[groundAnnotation])}
	if names := annotations[neededByAnnotation]; names != "" {
		d.NeededBy = strings.Split(names, ",")
	}
	return d
}
