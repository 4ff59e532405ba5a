package deletes

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// This file has the rows on CRDs and namespaces, whose delete cannot be halted once it has been admitted.

// crdInUse stops at the first object that must stay. The API server deletes a CRD's objects with no admission.
func crdInUse(q *inquiry) (_ *Refusal, unread error) {
	for o, err := range q.All(*q.Object.Defines) {
		if err != nil {
			return nil, err
		}
		refusal, err := q.lostWithCRD(o)
		if refusal != nil {
			return refusal, nil
		}
		unread = cmp.Or(unread, err)
	}
	return nil, unread
}

// lostWithCRD returns why one of a CRD's objects must stay: it has a cleanup ahead, or could not be deleted by name.
func (q *inquiry) lostWithCRD(o *capi.Object) (*Refusal, error) {
	switch {
	case len(o.Finalizers()) > 0:
		return neededBy(adviseOnCRD, o), nil
	case o.Terminating():
		return nil, nil
	case o.IsCluster() && q.protects(o):
		return &Refusal{Protector: o, advice: adviseOnCRD}, nil
	}
	refusal, err := q.byPerson(o).firstRefusal()
	if refusal != nil {
		refusal.advice = adviseOnCRD
	}
	return refusal, err
}

// crdOfProtected is crdInUse for the objects of protected Clusters alone. It lists those Clusters once, where the CRD's objects
// could lead to a read for each Cluster of the fleet.
func crdOfProtected(q *inquiry) (_ *Refusal, unread error) {
	clusters, err := where(q.List(capi.Clusters, "", q.Protection), q.protects)
	if len(clusters) == 0 {
		return nil, err
	}
	unread = err
	protectors := map[capi.Reference]*capi.Object{}
	for _, cluster := range clusters {
		protectors[cluster.Reference()] = cluster
	}
	isProtected := func(o *capi.Object) bool { return protectors[o.ClusterReference()] != nil }

	for o, err := range q.All(*q.Object.Defines) {
		if err != nil {
			return nil, err
		}
		var members []*capi.Object
		if capi.IsNeeded(o.Kind) {
			members, err = usersOf(o, q.World)
		} else if isProtected(o) {
			var refusal *Refusal
			if refusal, err = q.lostWithCRD(o); refusal != nil {
				members = append(members, o)
			}
		}
		if i := slices.IndexFunc(members, isProtected); i >= 0 {
			return &Refusal{Protector: protectors[members[i].ClusterReference()], advice: adviseOnCRD}, nil
		}
		unread = cmp.Or(unread, err)
	}
	return nil, unread
}

// protectedIn returns a protected Cluster of the namespace, or nil.
func (q *inquiry) protectedIn(namespace string) (*capi.Object, error) {
	return first(q.List(capi.Clusters, namespace, q.Protection), q.protects)
}

func namespaceOfProtected(q *inquiry) (*Refusal, error) {
	cluster, err := q.protectedIn(q.Object.Meta.Name)
	return protectedBy(cluster), err
}

// namespaceInUse refuses at the start. To refuse only the Secret would let all else in the namespace go, and that may be the provider.
func namespaceInUse(q *inquiry) (*Refusal, error) {
	name := q.Object.Meta.Name
	needed, unread := q.NamedIn(name)
	for _, reference := range needed {
		dependants, err := usersOf(standIn(reference), q.Briefly())
		elsewhere := slices.DeleteFunc(dependants, func(user *capi.Object) bool { return user.Meta.Namespace == name })
		if len(elsewhere) > 0 {
			return neededBy(adviseOnNamespace(reference), elsewhere...), nil
		}
		unread = cmp.Or(unread, err)
	}
	return nil, unread
}

func (q *inquiry) holdsCluster() (bool, error) {
	cluster, err := first(q.List(capi.Clusters, q.Object.Meta.Name, labels.Everything()), func(*capi.Object) bool { return true })
	return cluster != nil, err
}
