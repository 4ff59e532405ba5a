package capi

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

// Reference names an object. It leaves the group out: mistaking a leak for a use is harmless, and the reverse is not.
type Reference struct {
	Namespace string `json:"namespace,omitempty"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

// Compare gives references an order.
func (r Reference) Compare(other Reference) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Name, other.Name))
}

// Qualified names the object in a sentence, with its namespace.
func (r Reference) Qualified() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

func sorted(all []Reference) []Reference {
	slices.SortFunc(all, Reference.Compare)
	return slices.Compact(all)
}

// References returns every kind and name that stand together anywhere in a spec. That covers the references of every
// API version and provider without knowing their schemas.
func References(spec providers.Fields, namespace string) (all []Reference) {
	spec.Walk(func(_ []string, object providers.Fields) {
		if kind, name := object.Text("kind"), object.Text("name"); kind != "" && name != "" {
			all = append(all, Reference{cmp.Or(object.Text("namespace"), namespace), kind, name})
		}
	})
	return sorted(all)
}

// Mentions returns the templates that a spec may use, among the given ones, which are by name. A name alone counts in the spec's own
// namespace, and in any other that the spec names too. An object that has no namespace may mean any.
func Mentions(spec providers.Fields, namespace string, templates map[string][]Reference) (found []Reference) {
	namespaces := sets.New(namespace)
	spec.Walk(func(_ []string, object providers.Fields) {
		for key := range object {
			for _, value := range object.Values(key) {
				text := value.Text
				before, name, qualified := strings.Cut(text, "/")
				namespaces.Insert(before)
				if !qualified {
					name = text
				}
				for _, template := range templates[name] {
					if kind := object.Text("kind"); key != "name" || kind == "" || kind == template.Kind {
						found = append(found, template)
					}
				}
			}
		}
	})
	return sorted(slices.DeleteFunc(found, func(r Reference) bool { return namespace != "" && !namespaces.Has(r.Namespace) }))
}
