package clusterapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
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

func sorted(all []Reference) []Reference {
	slices.SortFunc(all, Reference.Compare)
	return slices.Compact(all)
}

// References returns every kind and name that stand together anywhere in a spec. That covers the references of every
// API version and provider without knowing their schemas.
func References(spec Fields, namespace string) (all []Reference) {
	spec.walk(func(_ []string, object Fields) {
		if kind, name := object.Text("kind"), object.Text("name"); kind != "" && name != "" {
			all = append(all, Reference{cmp.Or(object.Text("namespace"), namespace), kind, name})
		}
	})
	return sorted(all)
}

var (
	credentialKey = regexp.MustCompile(`(?i)(identity|credentials?|secret)(ref|reference|name)?$`)
	// nameKey holds a name. Any other string beside these keys may be the secret itself.
	nameKey = regexp.MustCompile(`(Ref|Name)$`)
	// otherSecret is one that a machine boots with, which no deletion needs.
	otherSecret = regexp.MustCompile(`(?i)data|bootstrap|config(spec)?\b|files|users|pull|ssh|template`)
)

// Credentials returns the identities and Secrets that a provider's spec names. A reference with no kind is to a Secret.
func Credentials(spec Fields, namespace string) (all []Reference) {
	spec.walk(func(path []string, object Fields) {
		for key := range object {
			if !credentialKey.MatchString(key) || otherSecret.MatchString(strings.Join(path, " ")+" "+key) {
				continue
			}
			target := object.Object(key)
			reference := Reference{
				Namespace: cmp.Or(target.Text("namespace"), namespace),
				Kind:      cmp.Or(target.Text("kind"), target.Text("type"), "Secret"),
				Name:      target.Text("name"),
			}
			if target == nil && nameKey.MatchString(key) {
				reference.Name = object.Text(key)
			}
			if IsCredential(reference.Kind) && len(validation.IsDNS1123Subdomain(reference.Name)) == 0 {
				all = append(all, reference)
			}
		}
	})
	return sorted(all)
}

// Mentions returns those of the templates, which are by name, that a spec may use. A name alone counts in the spec's own
// namespace, and in any other that the spec names too. An object that has no namespace may mean any.
func Mentions(spec Fields, namespace string, templates map[string][]Reference) (found []Reference) {
	namespaces := sets.New(namespace)
	spec.walk(func(_ []string, object Fields) {
		for key := range object {
			for _, text := range object.texts(key) {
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
