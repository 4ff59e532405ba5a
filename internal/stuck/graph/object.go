package graph

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Object is an object of a snapshot, with its place in the graph.
type Object struct {
	capi.Object

	// owners and children are by owner references, and by Cluster API's own references.
	owners, children []*Object
	// awaits are the objects that must go before it can, though they are not its children.
	awaits []*Object
	// next are the children and the awaited, without any that would close a circle.
	next []*Object
	// waiting says that a terminating object is beneath it, and circular that one was left out of next.
	waiting, circular bool
	losesTemplate     bool
}

// IsBlocker reports whether it is terminating, and waits for no other deletion.
func (o *Object) IsBlocker() bool { return o.Terminating() && !o.waiting }

// IsCircular reports whether it waits for an object that waits for it.
func (o *Object) IsCircular() bool { return o.circular }

// LosesTemplate reports whether a template that it owns is terminating. Templates are not among its Children.
func (o *Object) LosesTemplate() bool { return o.losesTemplate }

// Owners returns the object's owners that exist.
func (o *Object) Owners() []*Object { return o.owners }

// Children returns what it owns.
func (o *Object) Children() []*Object { return o.children }

func (o *Object) String() string { return text.Safe(o.Kind + "/" + o.Meta.Name) }

// Arg names it to kubectl or topology-guard.
func (o *Object) Arg() string { return o.GroupResource().String() + "/" + o.Meta.Name }

// Args are Arg and its namespace.
func (o *Object) Args() []string {
	if o.Meta.Namespace == "" {
		return []string{o.Arg()}
	}
	return []string{o.Arg(), "-n", o.Meta.Namespace}
}

// ID names an object in JSON.
type ID struct {
	Group     string    `json:"group"`     // Its API group.
	Resource  string    `json:"resource"`  // The lower-case plural.
	Kind      string    `json:"kind"`      // Such as AWSMachine.
	Namespace string    `json:"namespace"` // Empty if it has none.
	Name      string    `json:"name"`      // Its name.
	UID       types.UID `json:"uid"`       // Empty if it is gone.
}

// ID returns its ID.
func (o *Object) ID() ID {
	return ID{o.Group, o.Resource, o.Kind, o.Meta.Namespace, o.Meta.Name, o.Meta.UID}
}

// Names returns the kind and name of each.
func Names(objects []*Object) (names []string) {
	for _, o := range objects {
		names = append(names, o.String())
	}
	return names
}

// Where returns the objects that pass the test.
func Where(objects []*Object, test func(*Object) bool) (found []*Object) {
	for _, o := range objects {
		if test(o) {
			found = append(found, o)
		}
	}
	return found
}

// compare puts Cluster API's own kinds first, which is the path that people know. The result is deterministic.
func compare(a, b *Object) int {
	if a.Type != b.Type {
		if byKind := cmp.Or(a.Depth()-b.Depth(), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Group, b.Group)); byKind != 0 {
			return byKind
		}
	}
	return cmp.Or(strings.Compare(a.Meta.Namespace, b.Meta.Namespace), strings.Compare(a.Meta.Name, b.Meta.Name))
}

func sorted(objects []*Object) []*Object {
	slices.SortFunc(objects, compare)
	return slices.Compact(objects)
}

// Describe names what a reference means. A Secret is often in another namespace, so it has that too.
func Describe(reference capi.Reference) string {
	if reference.IsSecret() && reference.Namespace != "" {
		return text.Safe(reference.Qualified())
	}
	return text.Safe(reference.Kind + "/" + reference.Name)
}

// SharesProvider reports whether one provider has both.
func (o *Object) SharesProvider(other *Object) bool { return o.Type.SharesProvider(*other.Type) }
