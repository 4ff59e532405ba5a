package providers

import (
	"cmp"
	"slices"
	"strings"
)

// Target is what a Link names. Its namespace is empty unless the link gives one.
type Target struct{ Namespace, Kind, Name string }

// Holding is something at the provider that an object stands for.
type Holding struct {
	ID   string `json:"id,omitempty"`   // Empty if none is known.
	Type string `json:"type"`           // Such as VPC.
	Name string `json:"name,omitempty"` // What to look for, if there is no ID.
	// Place is its region or server, if that is known.
	Place   string `json:"place,omitempty"`
	Machine bool   `json:"machine,omitempty"` // It is a machine, or a pool of them.
	// MayBeYours says that the user may have brought it, so that it is not for deleting unchecked.
	MayBeYours bool `json:"mayBeYours,omitempty"`
}

// Follow returns what the links name in an object.
func Follow(links []Link, object Fields) (targets []Target) {
	for _, link := range links {
		for _, value := range object.At(link.Path) {
			targets = append(targets, link.target(value))
		}
	}
	return targets
}

func (l Link) target(value Value) Target {
	if namespace, name, isQualified := strings.Cut(value.Text, l.Separator); isQualified && l.Separator != "" {
		return Target{Namespace: namespace, Kind: l.Kind, Name: name}
	}
	if value.Object == nil {
		return Target{Namespace: value.Parent.Text(l.NamespaceKey), Kind: l.Kind, Name: value.Text}
	}
	named := value.Object
	kind := cmp.Or(l.Types[named.Text("type")], named.Text("kind"), l.Kind)
	return Target{Namespace: named.Text("namespace"), Kind: kind, Name: named.Text("name")}
}

// In returns what the field holds in an object.
func (h Held) In(object Fields) (holdings []Holding) {
	for _, value := range object.At(h.Path) {
		isShown := func(s Sign) bool { return s.isIn(object, value) }
		if value.Text == "" || value.Text == "0" || slices.ContainsFunc(h.Unless, isShown) {
			continue
		}
		isUnproven := h.OwnIf.Path != "" && !isShown(h.OwnIf)
		holdings = append(holdings, Holding{ID: h.Prefix + value.Text, Type: h.Type, MayBeYours: h.MayBeBrought || isUnproven})
	}
	return holdings
}

func (s Sign) isIn(object Fields, id Value) bool {
	values := object.At(s.Path)
	if beside, isRelative := strings.CutPrefix(string(s.Path), "."); isRelative {
		values = id.Parent.At(Path(beside))
	}
	return slices.ContainsFunc(values, func(value Value) bool { return s.Is == "" || value.Text == s.Is })
}
