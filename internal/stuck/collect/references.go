package collect

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// followReferences looks up what the suspects refer to outside the snapshot, and then what that refers to.
func (r *reading) followReferences(ctx context.Context) {
	isCredential := func(o *graph.Object) bool { return clusterapi.IsCredential(o.Kind) }
	if slices.ContainsFunc(r.blockers, isCredential) {
		r.s.Elsewhere = snapshot.From(r.usersElsewhere(ctx))
	}
	asked := sets.New[clusterapi.Reference]()
	for len(asked) < maxLookups {
		var next []snapshot.Lookup
		for _, reference := range r.openReferences() {
			if !asked.Has(reference) && len(asked) < maxLookups {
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

func (r *reading) openReferences() (open []clusterapi.Reference) {
	for _, o := range r.suspects {
		references := slices.DeleteFunc(slices.Clone(o.References), func(to clusterapi.Reference) bool { return to.Kind == "Secret" })
		for _, chain := range r.graph.Chains(r.graph.Holder(o)) {
			references = append(references, chain.Last())
		}
		for _, reference := range references {
			_, presence := r.graph.Find(reference)
			if _, askable := r.typeFor(reference); askable && presence == graph.Unknown {
				open = append(open, r.graph.Resolve(reference))
			}
		}
	}
	return open
}

func (r *reading) typeFor(reference clusterapi.Reference) (t snapshot.Type, askable bool) {
	t, known := r.graph.OwnType(reference.Kind)
	if reference.Kind == snapshot.SecretType.Kind {
		t, known = snapshot.SecretType, true
	}
	return t, known && (reference.Namespace != "" || !t.Namespaced)
}

// usersElsewhere finds what names credentials outside the snapshot, as a Secret or an identity may serve any namespace.
func (r *reading) usersElsewhere(ctx context.Context) ([]snapshot.Found, error) {
	if r.scope.Namespace == "" {
		return nil, nil
	}
	found, errs := make([][]snapshot.Found, len(r.kinds)), make([]error, len(r.kinds))
	inPhases(r.kinds, func(i int, t snapshot.Type) {
		if t.Role != snapshot.Own || t.Group == clusterapi.Group || clusterapi.IsTemplate(t.Kind) {
			return
		}
		var users []snapshot.Object
		users, errs[i] = r.list(ctx, t, "", func(o *snapshot.Object) bool {
			return len(o.Credentials) > 0 && o.Meta.Namespace != r.scope.Namespace && leadsHere(t, o, r.scope.Namespace)
		})
		for _, user := range users {
			found[i] = append(found[i], snapshot.Found{Type: t, Object: user})
		}
	})
	return slices.Concat(found...), errors.Join(errs...)
}

// leadsHere leaves out what uses a Secret in its own namespace, which is most.
func leadsHere(t snapshot.Type, o *snapshot.Object, namespace string) bool {
	return !t.Namespaced || slices.ContainsFunc(o.Credentials, func(to clusterapi.Reference) bool {
		return to.Kind != snapshot.SecretType.Kind || to.Namespace == namespace
	})
}
