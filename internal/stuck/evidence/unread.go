package evidence

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Unread is what could not be read, as far as it bears on one blocker.
type Unread struct {
	// MayHideObjects says that some object of Cluster API or a provider may be missing from the snapshot.
	MayHideObjects bool
	// Kind is a kind of Cluster API or a provider that the blocker is likely to wait for, or nil.
	Kind *snapshot.Kind
	// UnknownKind is an object that the blocker refers to, and whose kind only the list of CRDs would have shown. CRDs says why that
	// list was not read.
	UnknownKind *capi.Reference
	CRDs        *snapshot.Failure
	// OtherKinds counts the kinds of other operators.
	OtherKinds int
	// IsFromFiles says that the snapshot is kubectl's output.
	IsFromFiles bool
	// Doubt says why there may be another object to wait for, which is not seen. It is empty if there is no doubt.
	Doubt string
}

const unread = " could not be read"

func (c *Case) unreadOf(o *graph.Object) Unread {
	u := Unread{
		MayHideObjects: len(c.hidden) > 0, CRDs: c.CRDs.Failure(), OtherKinds: len(c.unreadOthers), IsFromFiles: c.Dump, Doubt: c.doubt(o),
	}
	for _, kind := range c.unreadOwn {
		isNear := refersTo(o, kind.Type) || kind.Type.Provider == o.Provider || kind.Type.IsCluster()
		if isNear && !kind.Type.IsTemplateResource() {
			u.Kind = cmp.Or(u.Kind, &kind)
		}
	}
	if u.CRDs == nil || !o.IsCore() {
		return u
	}
	for _, reference := range o.References {
		if _, known := c.OwnType(reference.Kind); !known && !capi.IsTemplate(reference.Kind) && !capi.IsCredential(reference.Kind) {
			u.UnknownKind = cmp.Or(u.UnknownKind, &reference)
		}
	}
	return u
}

func (c *Case) doubt(o *graph.Object) string {
	if len(c.hidden) > 0 {
		return c.hidden[0].What + unread
	}
	if other := o.OtherCluster(); other != "" {
		return "its label and its owners name two Clusters, " + o.Cluster + " and " + other + ". Correct the label"
	}
	if _, err := c.Users(o); err != nil {
		return err.Error()
	}
	for _, kind := range c.unreadOthers {
		isOwner := func(owner metav1.OwnerReference) bool { return owner.Kind == kind.Type.Kind }
		switch {
		case kind.Type.Resource == snapshot.Every && !capi.StoresNothing(kind.Type.Group):
			return kind.Type.GroupResource().String() + ", where it may have children," + unread
		case c.involves(o, kind.Type.Provider), refersTo(o, kind.Type):
			return kind.Type.GroupResource().String() + ", which it may wait for," + unread
		case !o.BelongsToClusterAPI() && slices.ContainsFunc(o.Meta.OwnerReferences, isOwner):
			return "its owner, which may have no part in this deletion," + unread
		}
	}
	return ""
}

// refersTo reports whether the object refers to the type. It compares resources, as a type that is not served has no known kind.
func refersTo(o *graph.Object, t capi.Type) bool {
	return slices.ContainsFunc(o.References, func(to capi.Reference) bool { return t.MayHaveKind(to.Kind) })
}

// involves reports whether the object is of that provider, or refers to a kind that is. A provider may bring along
// another operator, as Azure's does, whose objects then hang beneath its own and Cluster API's.
func (c *Case) involves(o *graph.Object, provider string) bool {
	return provider != "" && (o.Provider == provider || slices.ContainsFunc(o.References, func(to capi.Reference) bool {
		t, _ := c.OwnType(to.Kind)
		return t.Provider == provider
	}))
}
