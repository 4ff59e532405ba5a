package collect

import (
	"context"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// readSecrets serves a survey with one list of their metadata, as a lookup for each Cluster would be too many. It keeps those that
// a Cluster needs, and those whose delete has been let through ahead of time.
func (r *reading) readSecrets(ctx context.Context) {
	if !r.IncludeLiveRisks || r.scope.Subject.Name != "" {
		return
	}
	wanted := sets.New(r.openReferences()...)
	found := map[capi.Reference]*snapshot.Found{}
	_, err := r.list(ctx, capi.SecretType, r.scope.Namespace, func(secret *capi.Record) bool {
		reference := capi.Reference{Namespace: secret.Meta.Namespace, Kind: capi.SecretKind, Name: secret.Meta.Name}
		if wanted.Has(reference) || secret.Has(capi.AnywayAnnotation) {
			wanted.Insert(reference)
			found[reference] = &snapshot.Found{Type: capi.SecretType, Object: *secret}
		}
		return false
	})
	for _, reference := range slices.SortedFunc(maps.Keys(wanted), capi.Reference.Compare) {
		if reference.IsSecret() && (r.scope.Namespace == "" || r.scope.Namespace == reference.Namespace) {
			r.s.Lookups = append(r.s.Lookups, snapshot.Lookup{Reference: reference, Result: snapshot.From(found[reference], err)})
		}
	}
}

// followReferences looks up what the suspects refer to outside the snapshot, and then what that refers to.
func (r *reading) followReferences(ctx context.Context) {
	mayServeOthers := func(o *graph.Object) bool { return capi.IsNeeded(o.Kind) || o.Class == capi.Namespace }
	if slices.ContainsFunc(r.blockers, mayServeOthers) {
		r.s.Elsewhere = snapshot.From(r.usersElsewhere(ctx))
		r.relink()
	}
	asked := sets.New[capi.Reference]()
	for _, lookup := range r.s.Lookups {
		asked.Insert(lookup.Reference)
	}
	limit := len(asked) + maxLookups
	for len(asked) < limit {
		var next []snapshot.Lookup
		for _, reference := range r.openReferences() {
			if !asked.Has(reference) && len(asked) < limit {
				asked.Insert(reference)
				next = append(next, snapshot.Lookup{Reference: reference})
			}
		}
		if next == nil {
			return
		}
		inParallel(next, func(i int, lookup snapshot.Lookup) {
			t, _ := r.typeFor(lookup.Reference)
			next[i].Result = snapshot.From(Get(ctx, r.cluster, t, lookup.Reference.Namespace, lookup.Reference.Name))
		})
		r.s.Lookups = append(r.s.Lookups, next...)
		r.relink()
	}
}

func (r *reading) openReferences() (open []capi.Reference) {
	for i, o := range slices.Concat(r.suspects, r.delegates) {
		var references []capi.Reference
		if i < len(r.suspects) {
			references = slices.DeleteFunc(slices.Clone(o.References), capi.Reference.IsSecret)
		}
		if o.Class == capi.Namespace {
			references = r.graph.NamedIn(o.Meta.Name)
		}
		for _, chain := range append(r.graph.Chains(r.graph.Holder(o)), r.graph.NeedChains(o)...) {
			references = append(references, chain.Last())
		}
		for _, reference := range references {
			_, presence := r.graph.Find(reference)
			if _, askable := r.typeFor(reference); askable && presence == graph.Unknown {
				open = append(open, r.graph.Resolve(reference))
			}
		}
	}
	// A template that no list had is looked up again, as a rotation may have made it since.
	for _, cluster := range r.clusters {
		for _, use := range r.graph.TemplatesOf(cluster) {
			if _, askable := r.typeFor(use.Template); askable && use.Presence != graph.Present {
				open = append(open, use.Template)
			}
		}
	}
	return open
}

func (r *reading) typeFor(reference capi.Reference) (t capi.Type, askable bool) {
	t, known := r.graph.OwnType(reference.Kind)
	if reference.IsSecret() {
		t, known = capi.SecretType, true
	}
	return t, known && (reference.Namespace != "" || !t.Namespaced)
}

// usersElsewhere finds what names credentials outside the snapshot, as a Secret or an identity may serve any namespace.
func (r *reading) usersElsewhere(ctx context.Context) ([]snapshot.Found, error) {
	if r.scope.Namespace == "" {
		return nil, nil
	}
	found, errs := make([][]snapshot.Found, len(r.kinds)), make([]error, len(r.kinds))
	inPhases(r.kinds, func(i int, t capi.Type) {
		if !t.BelongsToClusterAPI() || !t.MayNeed() {
			return
		}
		var users []capi.Record
		users, errs[i] = r.list(ctx, t, "", func(o *capi.Record) bool {
			return len(o.Credentials) > 0 && o.Meta.Namespace != r.scope.Namespace && leadsHere(t, o, r.scope.Namespace)
		})
		for _, user := range users {
			found[i] = append(found[i], snapshot.Found{Type: t, Object: user})
		}
	})
	return slices.Concat(found...), errors.Join(errs...)
}

// leadsHere leaves out what uses a Secret in its own namespace, which is most.
func leadsHere(t capi.Type, o *capi.Record, namespace string) bool {
	return !t.Namespaced || slices.ContainsFunc(o.Credentials, func(to capi.Reference) bool {
		return !to.IsSecret() || to.Namespace == namespace
	})
}

// lookUpOwners finds which of the blockers' owners of other operators are gone. The snapshot does not hold all that are there.
func (r *reading) lookUpOwners(ctx context.Context) {
	asked := sets.New[types.UID]()
	for _, o := range r.blockers {
		for _, owner := range o.Meta.OwnerReferences {
			group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
			if capi.IsInDomain(group) || r.graph.ByUID(owner.UID) != nil || asked.Has(owner.UID) || len(asked) == maxLookups {
				continue
			}
			asked.Insert(owner.UID)
			if r.isGone(ctx, group, o.Meta.Namespace, owner) {
				r.s.OwnersGone = append(r.s.OwnersGone, owner.UID)
			}
		}
	}
}

// isGone is false of an owner that could not be read.
func (r *reading) isGone(ctx context.Context, group, namespace string, owner metav1.OwnerReference) bool {
	resources, err := kube.Served(ctx, r.cluster.Discovery, group)
	i := slices.IndexFunc(resources, func(resource capi.Resource) bool { return resource.Kind == owner.Kind })
	if i < 0 {
		return err == nil
	}
	found, err := Get(ctx, r.cluster, capi.NewType(resources[i], capi.Other), namespace, owner.Name)
	return err == nil && (found == nil || found.Object.Meta.UID != owner.UID)
}
