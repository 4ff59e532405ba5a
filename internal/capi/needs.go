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
// provider's cluster has no finalizer, but its Cluster's machines log in through it.
func HasCleanupAhead(l Lookups, o *Object) (bool, error) {
	isProviders := func(finalizer string) bool { return o.Owns(finalizer) || !o.BelongsToClusterAPI() }
	if slices.ContainsFunc(o.Finalizers(), isProviders) {
		return true, nil
	}
	if !o.Has(ManagedByAnnotation) || o.Cluster == "" {
		return false, nil
	}
	machines, err := l.Machines(o.ClusterReference())
	return len(machines) > 0, err
}

// Dependants returns what needs a provider's cluster, a control plane, or its last Machine. It is the Cluster that says which those are.
func Dependants(l Lookups, o *Object) ([]*Object, error) {
	for _, name := range o.NamedClusters() {
		cluster, err := l.Find(Reference{Namespace: o.Meta.Namespace, Kind: ClusterKind, Name: name})
		if err != nil {
			return nil, err
		}
		if cluster == nil {
			continue
		}
		switch infrastructure, controlPlane := cluster.Parts(); {
		case infrastructure == o.Reference():
			return onInfrastructure(l, cluster)
		case o.IsControlPlaneMachine() && !cluster.Terminating():
			return onLastMachine(l, o, cluster)
		case controlPlane == o.Reference() && !cluster.Terminating():
			return []*Object{cluster}, nil
		case controlPlane == o.Reference() && o.Managed:
			machines, err := l.Machines(cluster.Reference())
			return slices.DeleteFunc(machines, func(machine *Object) bool { return !IsPool(machine.Kind) }), err
		}
	}
	return nil, nil
}

// onLastMachine returns the Cluster, if it would have no control plane left without the Machine.
func onLastMachine(l Lookups, o, cluster *Object) ([]*Object, error) {
	machines, err := l.Machines(cluster.Reference())
	isPeer := func(other *Object) bool {
		return other.IsControlPlaneMachine() && !other.Terminating() && other.Meta.UID != o.Meta.UID
	}
	if err != nil || slices.ContainsFunc(machines, isPeer) {
		return nil, err
	}
	if _, reference := cluster.Parts(); reference.Name != "" {
		controlPlane, err := l.Find(reference)
		if controlPlane == nil || controlPlane.Terminating() { // It was given up, and now takes its machines along.
			return nil, err
		}
	}
	return []*Object{cluster}, nil
}

func onInfrastructure(l Lookups, cluster *Object) ([]*Object, error) {
	needs, err := l.Machines(cluster.Reference())
	infrastructure, controlPlane := cluster.Parts()
	if err == nil && len(needs) == 0 && controlPlane == infrastructure && !cluster.Terminating() { // It is the control plane too.
		return []*Object{cluster}, nil
	}
	// One object may be both, and must not wait for itself.
	if err != nil || controlPlane.Name == "" || controlPlane == infrastructure {
		return needs, err
	}
	found, err := l.Find(controlPlane)
	if found != nil {
		needs = append(needs, found)
	}
	return needs, err
}

// ForUses returns as much of the record as Uses goes by, for a caller that holds many.
func (r *Record) ForUses() *Record {
	meta := metav1.ObjectMeta{Namespace: r.Meta.Namespace, Name: r.Meta.Name, UID: r.Meta.UID, Finalizers: r.Meta.Finalizers}
	if r.Has(ManagedByAnnotation) {
		meta.Annotations = map[string]string{ManagedByAnnotation: ""}
	}
	return &Record{Meta: meta, ClusterName: r.ClusterName, Credentials: r.Credentials, Fallbacks: r.Fallbacks, Needs: r.Needs}
}
