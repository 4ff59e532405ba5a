package telemetry

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/edits"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	// Limits for each kind of Event, over all objects. client-go adds its own for each object: 25, then one in five minutes.
	eventsPerSecond = 10
	eventBurst      = 100
	// maxEventMessage is what events.k8s.io allows in a note.
	maxEventMessage = 1024
)

// NewEvents puts restores, denials and releases on their objects as Events. It never waits: Events are a
// convenience, so it drops those over the limits.
func NewEvents(ctx context.Context, client corev1client.EventsGetter) audit.Recorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// The key has the reason too, or a storm of restores would silence the release that ends it.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
		// Events that differ in their message are never combined, as a combined one has no annotations.
		KeyFunc: func(e *corev1.Event) (aggregate, local string) {
			return string(e.InvolvedObject.UID) + e.Message, e.Message
		},
	}))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: client.Events("")})
	events := broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: webhooks.EventAuthor})

	limits := map[string]*rate.Limiter{}
	for _, reason := range []string{restored, denied, released, webhooks.DeleteRefused, editUndone, editRefused} {
		limits[reason] = rate.NewLimiter(eventsPerSecond, eventBurst)
	}
	return audit.RecorderFunc(func(r audit.Record) {
		reason, message := describe(r)
		if reason == "" || !limits[reason].Allow() {
			return
		}
		eventType := corev1.EventTypeWarning
		if reason == released {
			eventType = corev1.EventTypeNormal
		}
		object := &corev1.ObjectReference{
			APIVersion: schema.GroupVersion{Group: r.Group, Version: r.Version}.String(), Kind: r.Kind,
			Namespace: r.Namespace, Name: r.Name, UID: r.UID,
		}
		facts := webhooks.Decision{User: text.Cut(r.User, maxEventMessage), Ground: r.Reason, NeededBy: r.NeededBy}
		message = strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], "")
		events.AnnotatedEventf(object, facts.Annotations(), eventType, reason, "%s", message)
	})
}

// The reasons of the Events on finalizers.
const (
	restored = "FinalizerRestored"
	denied   = webhooks.RemovalDenied
	released = "FinalizerReleased"
)

// The reasons of the Events on the edits of a Cluster.
const (
	editUndone  = "EditUndone"
	editRefused = webhooks.EditRefused
)

// describe returns the reason and the message of a decision's Event. The reason is empty if the decision gets none.
func describe(r audit.Record) (reason, message string) {
	var verb string
	switch {
	case deletes.IsRefusal(r):
		return webhooks.DeleteRefused, fmt.Sprintf("Refused a delete by %q: %s", r.User, deletes.RefusalIn(r))
	case r.Rule == edits.Rule && r.Decision == policy.Denied:
		return editRefused, fmt.Sprintf("Refused a write by %q, which would have removed workers of this protected Cluster", r.User)
	case r.Rule == edits.Rule && r.Decision == policy.Restored:
		return editUndone, fmt.Sprintf("Kept a write by %q from doing this to the Cluster: %s", r.User, r.Reason)
	case !isOnFinalizers(r): // The object is on its way out.
		return "", ""
	case r.Decision == policy.Restored:
		reason, verb = restored, "Restored"
	case r.Decision == policy.Denied:
		reason, verb = denied, "Kept"
	case r.Decision == policy.Released:
		reason, verb = released, "Released"
	}
	message = fmt.Sprintf("%s %s in a request by %q (%s)", verb, strings.Join(r.Finalizers, ", "), r.User, r.Reason)
	if r.Note != "" {
		message += fmt.Sprintf(": %q", r.Note)
	}
	return reason, message
}
