package clusterapi

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Reference names a template. It leaves the group out: mistaking a leak for a use is harmless, and the reverse is not.
type Reference struct{ Namespace, Kind, Name string }

// IsTemplate reports whether a kind is a template.
func IsTemplate(kind string) bool { return strings.HasSuffix(kind, "Template") }

// CollectReferences adds every kind and name that stand together anywhere in a JSON value. That covers the references of every
// API version and provider without knowing their schemas.
func CollectReferences(value any, namespace string, used sets.Set[Reference]) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			CollectReferences(item, namespace, used)
		}
	case map[string]any:
		kind, _ := value["kind"].(string)
		if name, ok := value["name"].(string); ok && IsTemplate(kind) {
			other, _ := value["namespace"].(string)
			used.Insert(Reference{namespace, kind, name}, Reference{other, kind, name})
		}
		for _, item := range value {
			CollectReferences(item, namespace, used)
		}
	}
}
