package clusterapi

import "strings"

// Reference names an object. It leaves the group out: mistaking a leak for a use is harmless, and the reverse is not.
type Reference struct{ Namespace, Kind, Name string }

// IsTemplate reports whether a kind is a template.
func IsTemplate(kind string) bool { return strings.HasSuffix(kind, "Template") }

// References returns every kind and name that stand together anywhere in a JSON value. That covers the references of every
// API version and provider without knowing their schemas.
func References(value any, namespace string) (all []Reference) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			all = append(all, References(item, namespace)...)
		}
	case map[string]any:
		kind, _ := value["kind"].(string)
		if name, ok := value["name"].(string); ok && kind != "" {
			all = append(all, Reference{namespace, kind, name})
			if other, _ := value["namespace"].(string); other != "" && other != namespace {
				all = append(all, Reference{other, kind, name})
			}
		}
		for _, item := range value {
			all = append(all, References(item, namespace)...)
		}
	}
	return all
}
