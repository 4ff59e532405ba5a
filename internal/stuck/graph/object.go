package graph

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Object is one of a snapshot, with its place in the graph.
type Object struct {
	*snapshot.Type
	*snapshot.Object
	// Cluster names the one that it belongs to, if any.
	Cluster string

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

// IsOwn reports whether it is of Cluster API or a provider.
func (o *Object) IsOwn() bool { return o.Role == snapshot.Own }

// IsCore reports whether it is of Cluster API's own group.
func (o *Object) IsCore() bool { return o.Group == clusterapi.Group }

// IsCluster reports whether it is a Cluster.
func (o *Object) IsCluster() bool { return o.GroupResource() == clusterapi.Clusters }

// IsContainer reports whether it is a namespace or a CRD, which Kubernetes empties before it lets it go.
func (o *Object) IsContainer() bool { return o.Is(snapshot.NamespaceType) || o.Is(snapshot.CRDType) }

// IsBlocker reports whether it is terminating, and waits for no other deletion.
func (o *Object) IsBlocker() bool { return o.Terminating() && !o.waiting }

// IsCircular reports whether it waits for an object that waits for it.
func (o *Object) IsCircular() bool { return o.circular }

// LosesTemplate reports whether a template that it owns is terminating. Templates are not among its Children.
func (o *Object) LosesTemplate() bool { return o.losesTemplate }

// Owners returns those that exist.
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

// Reference names it as other objects do.
func (o *Object) Reference() clusterapi.Reference {
	return clusterapi.Reference{Namespace: o.Meta.Namespace, Kind: o.Kind, Name: o.Meta.Name}
}

// ClusterReference names its Cluster.
func (o *Object) ClusterReference() clusterapi.Reference {
	return clusterapi.Reference{Namespace: o.Meta.Namespace, Kind: "Cluster", Name: o.Cluster}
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

// Where returns those that pass the test.
func Where(objects []*Object, test func(*Object) bool) (found []*Object) {
	for _, o := range objects {
		if test(o) {
			found = append(found, o)
		}
	}
	return found
}

// compare puts Cluster API's own kinds first, which is the path that people know. It owes nothing to the order of reading.
func compare(a, b *Object) int {
	if a.Type != b.Type {
		if byKind := cmp.Or(depth(a)-depth(b), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Group, b.Group)); byKind != 0 {
			return byKind
		}
	}
	return cmp.Or(strings.Compare(a.Meta.Namespace, b.Meta.Namespace), strings.Compare(a.Meta.Name, b.Meta.Name))
}

// depth is roughly how far beneath a Cluster a kind is.
func depth(o *Object) int {
	upper := []string{"Namespace", "CustomResourceDefinition", "Cluster", "MachineDeployment", "MachinePool", "MachineSet"}
	switch i := slices.Index(upper, o.Kind); {
	case i >= 0:
		return i
	case strings.HasPrefix(o.Group, "controlplane."):
		return len(upper)
	case o.Kind == "Machine":
		return len(upper) + 1
	}
	return len(upper) + 2
}

func sorted(objects []*Object) []*Object {
	slices.SortFunc(objects, compare)
	return slices.Compact(objects)
}

// Describe names what a reference means. A Secret is often in another namespace, so it has that too.
func Describe(reference clusterapi.Reference) string {
	if reference.Kind == "Secret" && reference.Namespace != "" {
		return text.Safe("Secret " + reference.Namespace + "/" + reference.Name)
	}
	return text.Safe(reference.Kind + "/" + reference.Name)
}
