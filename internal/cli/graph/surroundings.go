package graph

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

// surroundings are what the causes rest on, beside the objects. They are read only if something is terminating.
type surroundings struct {
	managers      clusterapi.Managers
	managersKnown bool
	// warnings has the last warning Event since each deletion, and denials the last of the guard's own.
	warnings, denials map[types.UID]event
	// namespaces has the labels of each. It is nil if they could not be read, which hides no object.
	namespaces map[string]labels.Set
}

type event struct {
	at   time.Time
	text string
}

var namespaces = discovery.Resource{GroupVersionResource: discovery.Namespaces.WithVersion("v1"), Kind: "Namespace"}

func (g *Graph) readSurroundings(ctx context.Context, namespace string) {
	var err error
	g.managers, err = g.Managers(ctx)
	if g.managersKnown = err == nil; err != nil {
		g.Unread = append(g.Unread, NotRead("the controllers' Deployments", err))
	}
	if err := g.readEvents(ctx, namespace); err != nil {
		g.Unread = append(g.Unread, NotRead("Events", err))
	}

	found := map[string]labels.Set{}
	if namespace == "" {
		err = g.EachMetadata(ctx, cluster.Query{Resource: namespaces}, func(m *metav1.ObjectMeta) error { found[m.Name] = m.Labels; return nil })
	} else {
		var one *metav1.PartialObjectMetadata
		if one, err = g.Metadata.Resource(namespaces.GroupVersionResource).Get(ctx, namespace, metav1.GetOptions{}); err == nil {
			found[namespace] = one.Labels
		}
	}
	if err == nil || apierrors.IsNotFound(err) {
		g.namespaces = found
	}
}

func (g *Graph) readEvents(ctx context.Context, namespace string) error {
	g.warnings, g.denials = map[types.UID]event{}, map[types.UID]event{}
	events := discovery.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("events"), Namespaced: true}
	return g.Each(ctx, cluster.Query{Resource: events, Namespace: namespace, Fields: "type=Warning", Whole: true}, func(raw []byte) error {
		var e corev1.Event
		if err := json.Unmarshal(raw, &e); err != nil {
			return err
		}
		at := e.CreationTimestamp.Time
		if e.Series != nil {
			at = e.Series.LastObservedTime.Time
		} else if !e.LastTimestamp.IsZero() {
			at = e.LastTimestamp.Time
		}
		into, o := g.warnings, g.byUID[e.InvolvedObject.UID]
		if e.Source.Component == "topology-guard" {
			into = g.denials
		}
		if o != nil && o.Terminating() && !at.Before(o.Since()) && !at.Before(into[o.Meta.UID].at) {
			into[o.Meta.UID] = event{at, e.Reason + ": " + e.Message}
		}
		return nil
	})
}
