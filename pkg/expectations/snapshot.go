package expectations

import (
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// snapshot is one list of an owner's children from the cache.
type snapshot struct {
	children map[client.ObjectKey]client.Object
	// version is the store's, from before the list. It may be empty.
	version string
	// newest is the highest version listed in each namespace. It stands in where the store's version is unknown.
	newest map[string]string
}

func newSnapshot(version string) *snapshot {
	return &snapshot{version: version, children: map[client.ObjectKey]client.Object{}, newest: map[string]string{}}
}

func (s *snapshot) add(child client.Object) {
	s.children[client.ObjectKeyFromObject(child)] = child
	if !atLeast(s.newest[child.GetNamespace()], child.GetResourceVersion()) {
		s.newest[child.GetNamespace()] = child.GetResourceVersion()
	}
}

// find returns the entry's own child, if it is listed.
func (s *snapshot) find(e *entry) client.Object {
	if child := s.children[e.key]; child != nil && child.GetUID() == e.uid {
		return child
	}
	return nil
}

// passed reports whether the cache is known to have seen the entry's version.
func (s *snapshot) passed(e *entry) bool {
	return atLeast(s.version, e.version) || atLeast(s.newest[e.key.Namespace], e.version)
}

// atLeast is false if either version is not a number.
func atLeast(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order >= 0
}
