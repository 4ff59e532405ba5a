package capi

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Lookups are the reads that the relations between objects go by. The service's watch serves them, and so does a snapshot.
// Each returns an error for what it could not read.
type Lookups interface {
	// Find returns a Cluster or a provider's object, or nil if there is none.
	Find(Reference) (*Object, error)
	// Machines returns a Cluster's Machines and MachinePools.
	Machines(cluster Reference) ([]*Object, error)
	// Naming returns at least the objects that name the target in Needed. With an error, it returns those that it has.
	Naming(target *Object) ([]*Object, error)
	// Homes returns the namespaces in which the manager of a provider's type runs.
	Homes(*Type) ([]string, error)
}

// Use leads from something that is needed, through any identities or zones, to the object that needs it.
type Use []*Object

// User is the object at its end.
func (u Use) User() *Object { return u[len(u)-1] }

// Uses returns the objects that cannot be deleted without the target. With an error, it returns those that it has found.
// What is needed is only ever a link to its users, so that credentials wait for no other credentials.
func Uses(l Lookups, target *Object) (uses []Use, unread error) {
	seen := sets.New(target.Meta.UID)
	for queue := []Use{{target}}; len(queue) > 0; queue = queue[1:] {
		namers, err := Namers(l, queue[0].User())
		unread = cmp.Or(unread, err)
		for _, namer := range namers {
			if seen.Has(namer.Meta.UID) {
				continue
			}
			seen.Insert(namer.Meta.UID)
			longer := append(slices.Clone(queue[0]), namer)
			if IsNeeded(namer.Kind) {
				queue = append(queue, longer)
				continue
			}
			hasWork, err := HasCleanupAhead(l, namer)
			unread = cmp.Or(unread, err)
			if hasWork {
				uses = append(uses, longer)
			}
		}
	}
	slices.SortFunc(uses, func(a, b Use) int { return a.User().Reference().Compare(b.User().Reference()) })
	return uses, unread
}

// Namers returns the objects that name the target themselves. With an error, it returns those that it has found.
func Namers(l Lookups, target *Object) (namers []*Object, unread error) {
	candidates, unread := l.Naming(target)
	for _, candidate := range candidates {
		names, err := Names(l, candidate, target)
		unread = cmp.Or(unread, err)
		if names {
			namers = append(namers, candidate)
		}
	}
	return namers, unread
}

// Names reports whether the holder means the target by one of its references.
func Names(l Lookups, holder, target *Object) (bool, error) {
	isNamed := func(reference Reference) bool {
		return reference.Kind == target.Kind && reference.Name == target.Meta.Name
	}
	for _, reference := range holder.Needed() {
		switch {
		case !isNamed(reference):
		case !target.Namespaced, reference.Namespace == target.Meta.Namespace:
			return true, nil
		case reference.Namespace == "" && target.IsOwnedBy(holder):
			return true, nil
		case reference.Namespace == "": // An identity that has no namespace keeps its Secret in that of its manager.
			homes, err := l.Homes(holder.Type)
			return slices.Contains(homes, target.Meta.Namespace), err
		}
	}
	return false, nil
}

// HasCleanupAhead reports whether something will still be deleted with what the object names. Another operator's
// finalizer does not count: that operator may be waiting to delete the same Secret. An externally managed
// provider's cluster has no finalizer, but its Cluster's machines log in through it, and are taken to exist if they cannot be read.
func HasCleanupAhead(l Lookups, o *Object) (bool, error) {
	isOperators := !o.BelongsToClusterAPI() && len(o.Finalizers()) > 0
	if len(o.Owned) > 0 || isOperators {
		return true, nil
	}
	if !o.Has(ManagedByAnnotation) || o.Cluster == "" {
		return false, nil
	}
	machines, err := l.Machines(o.ClusterReference())
	return len(machines) > 0 || err != nil, err
}

// ForUses returns as much of the record as Uses goes by, for a caller that holds many.
func (r *Record) ForUses() *Record {
	meta := metav1.ObjectMeta{Namespace: r.Meta.Namespace, Name: r.Meta.Name, UID: r.Meta.UID, Finalizers: r.Meta.Finalizers}
	if r.Has(ManagedByAnnotation) {
		meta.Annotations = map[string]string{ManagedByAnnotation: ""}
	}
	if i := slices.IndexFunc(r.Meta.OwnerReferences, IsClusterOwner); i >= 0 && r.ClusterName == "" {
		meta.OwnerReferences = []metav1.OwnerReference{r.Meta.OwnerReferences[i]}
	}
	return &Record{Meta: meta, ClusterName: r.ClusterName, Credentials: r.Credentials, Fallbacks: r.Fallbacks, Needs: r.Needs}
}

// NeedsIn returns what an object outside the namespace may need in it. An identity that has no namespace keeps its Secret in
// that of its manager, which may be this one.
func (r *Record) NeedsIn(namespace string) (needs []Reference) {
	if r.Meta.Namespace == namespace {
		return nil
	}
	for _, need := range r.Credentials {
		if need.Namespace == namespace || need.Namespace == "" && need.IsSecret() {
			need.Namespace = namespace
			needs = append(needs, need)
		}
	}
	return needs
}
