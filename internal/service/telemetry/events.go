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
		// By reason too, or a storm of restores would silence the release that ends it.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
	}))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: client.Events("")})
	events := broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: "topology-guard"})

	type style struct {
		kind, reason, verb string
		limit              *rate.Limiter
	}
	styles := map[policy.Decision]style{
		policy.Restored: {corev1.EventTypeWarning, "FinalizerRestored", "Restored", rate.NewLimiter(eventsPerSecond, eventBurst)},
		policy.Denied:   {corev1.EventTypeWarning, "FinalizerRemovalDenied", "Kept", rate.NewLimiter(eventsPerSecond, eventBurst)},
		policy.Released: {corev1.EventTypeNormal, "FinalizerReleased", "Released", rate.NewLimiter(eventsPerSecond, eventBurst)},
	}
	return audit.RecorderFunc(func(r audit.Record) {
		s, ok := styles[r.Decision]
		if !ok || !s.limit.Allow() {
			return
		}
		message := fmt.Sprintf("%s %s in a request by %q (%s)", s.verb, strings.Join(r.Finalizers, ", "), r.User, r.Reason)
		if r.Note != "" {
			message += fmt.Sprintf(": %q", r.Note)
		}
		events.Event(&corev1.ObjectReference{
			APIVersion: schema.GroupVersion{Group: r.Group, Version: r.Version}.String(), Kind: r.Kind,
			Namespace: r.Namespace, Name: r.Name, UID: r.UID,
		}, s.kind, s.reason, strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], ""))
	})
}
