package monotonic

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

type phase int

const (
	ordered phase = iota
	// streamingList is a list sent as initial events, which ends with a marked bookmark.
	streamingList
	// syntheticAdds are the initial events of a watch from version "" or "0". They end with the first event of another type.
	syntheticAdds
)

// mark is the highest version that one watch has seen.
type mark struct {
	version string
	phase   phase
}

func newMark(options metav1.ListOptions) *mark {
	switch {
	case options.SendInitialEvents != nil && *options.SendInitialEvents:
		return &mark{phase: streamingList}
	case options.SendInitialEvents == nil && (options.ResourceVersion == "" || options.ResourceVersion == "0"):
		return &mark{phase: syntheticAdds}
	}
	return &mark{version: options.ResourceVersion}
}

// check returns the event to forward, and whether it ends the watch.
func (m *mark) check(event watch.Event) (_ watch.Event, last bool) {
	obj, err := meta.Accessor(event.Object)
	if err != nil || event.Type == watch.Error {
		return event, false
	}
	switch {
	case m.phase == syntheticAdds && event.Type != watch.Added,
		m.phase == streamingList && event.Type == watch.Bookmark && obj.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
		m.phase = ordered
	}

	version := obj.GetResourceVersion()
	if _, err := resourceversion.CompareResourceVersion(version, version); err != nil {
		return event, false
	}
	// An error here means that there is no mark yet.
	if order, err := resourceversion.CompareResourceVersion(version, m.version); err != nil || order >= 0 {
		m.version = version
		return event, false
	}
	if m.phase != ordered {
		return event, false
	}

	corrections.WithLabelValues(string(event.Type)).Inc()
	if event.Type == watch.Added || event.Type == watch.Modified {
		gone := apierrors.NewResourceExpired(fmt.Sprintf("watch went back from resourceVersion %s to %s", m.version, version))
		return watch.Event{Type: watch.Error, Object: &gone.ErrStatus}, true
	}
	event.Object = event.Object.DeepCopyObject()
	_ = meta.NewAccessor().SetResourceVersion(event.Object, m.version) // The original had metadata, so the copy has.
	return event, false
}
