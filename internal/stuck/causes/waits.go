package causes

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// waitsFor says which other objects a blocker waits for, though none of them is terminating. It is empty if there are none.
func (d *Diagnosis) waitsFor(o *graph.Object) string {
	users, _ := d.Users(o) // doubt has that error.
	switch {
	case len(d.Machines(o)) > 0:
		return "its Cluster still has machines"
	case len(users) > 0 || len(d.Keepers(o)) > 0:
		return "it is in use"
	case o.LosesTemplate():
		return "a template that it owns is being deleted"
	case o.IsCircular():
		return "it waits for an object that waits for it"
	}
	return ""
}

// refersTo reports whether the object refers to the type. It compares resources, as a type that is not served has no known kind.
func refersTo(o *graph.Object, t capi.Type) bool {
	return slices.ContainsFunc(o.References, func(to capi.Reference) bool { return t.MayHaveKind(to.Kind) })
}

// involves reports whether the object is of that provider, or refers to a kind that is. A provider may bring along
// another operator, as Azure's does, whose objects then hang beneath its own and Cluster API's.
func (d *Diagnosis) involves(o *graph.Object, provider string) bool {
	return provider != "" && (o.Provider == provider || slices.ContainsFunc(o.References, func(to capi.Reference) bool {
		t, _ := d.OwnType(to.Kind)
		return t.Provider == provider
	}))
}

// doubt says why there may be a way out, or another object to wait for, that is not seen. It is empty if there is no doubt.
func (d *Diagnosis) doubt(o *graph.Object, c *Cause) string {
	const unread = " could not be read"
	if len(d.hidden) > 0 {
		return d.hidden[0].What + unread
	}
	if other := o.OtherCluster(); other != "" {
		return "its label and its owners name two Clusters, " + o.Cluster + " and " + other + ". Correct the label"
	}
	if _, err := d.Users(o); err != nil {
		return err.Error()
	}
	for _, kind := range d.unreadOthers {
		if kind.Type.Resource == snapshot.Every && !capi.StoresNothing(kind.Type.Group) {
			return kind.Type.GroupResource().String() + ", where it may have children," + unread
		}
		if d.involves(o, kind.Type.Provider) || refersTo(o, kind.Type) {
			return kind.Type.GroupResource().String() + ", which it may wait for," + unread
		}
		isOwner := func(owner metav1.OwnerReference) bool { return owner.Kind == kind.Type.Kind }
		if !o.BelongsToClusterAPI() && slices.ContainsFunc(o.Meta.OwnerReferences, isOwner) {
			return "its owner, which may have no part in this deletion," + unread
		}
	}
	switch {
	case c.Ground == OwnerIsGone:
		return ""
	case d.Guard.Failure() != nil:
		return "the installed rules, which may refuse its controller," + unread
	case d.mayBeRefused(o):
		return "topology-guard may be refusing its controller, and who that is" + unread
	}
	return ""
}
