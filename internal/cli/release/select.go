package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// resolve returns a kind on which the flags can pick a finalizer.
func (r *run) resolve(ctx context.Context, kind string) (capi.Type, error) {
	rules := slices.DeleteFunc(slices.Clone(r.Rules.Rules), func(rule *policy.Rule) bool { return r.rule != "" && rule.Name != r.rule })
	resource, err := r.Resolve(ctx, kind, rules)
	t := capi.TypeOfResource(resource)
	switch {
	case err != nil, len(r.covering(t)) > 0:
		return t, err
	case r.rule != "":
		return t, fmt.Errorf("no rule named %q covers %s", r.rule, resource.GroupResource())
	case r.finalizers == nil:
		return t, fmt.Errorf("no rule covers %s; pick what to release with --finalizer", resource.GroupResource())
	}
	return t, nil
}

// pick returns the finalizers to release. One that no rule names is released only if --finalizer asks for it.
func (r *run) pick(t capi.Type, o *capi.Record) []string {
	asked, offered := sets.New(r.finalizers...), sets.New[string]()
	if r.rule == "" && len(asked) > 0 {
		offered.Insert(o.Finalizers()...).Insert(r.finalizers...)
	}
	for _, rule := range r.covering(t) {
		if len(asked) > 0 || !rule.AnyFinalizer() {
			offered.Insert(rule.Protected(&o.Meta)...)
		}
	}
	return slices.DeleteFunc(slices.Clone(o.Meta.Finalizers), func(f string) bool {
		return !offered.Has(f) || len(asked) > 0 && !asked.HasAny(f, policy.Any)
	})
}

// endsOwnership reports whether a release takes the last finalizer by which a controller sees to what an object owns.
func endsOwnership(o *graph.Object, finalizers []string) bool {
	kept := slices.DeleteFunc(without(o.Claimed, finalizers), capi.NeedsTopology)
	return o.Terminating() && o.BelongsToClusterAPI() && len(kept) == 0
}

func (r *run) readSurroundings(ctx context.Context) *graph.Graph {
	s, err := why.Collector(ctx, r.Session).Objects(ctx, collect.Scope{Namespace: r.Namespace})
	if err != nil {
		return nil
	}
	if g := graph.New(s); len(g.Hidden()) == 0 {
		return g
	}
	return nil
}

// mayTakeMachines reports whether the garbage collector would delete machines after a release, or whether that is not known.
func (r *run) mayTakeMachines(s Step) bool {
	if !endsOwnership(s.Object, s.Finalizers) || r.surroundings() != nil {
		return len(s.Taken()) > 0
	}
	if !slices.ContainsFunc(s.Finalizers, s.KeepsMachinesBy) {
		return false
	}
	r.Note("what %s owns could not be read. The garbage collector deletes all of it after the release, machines too", s)
	return true
}

func (r *run) step(ctx context.Context, t capi.Type, o capi.Record, finalizers []string) Step {
	if endsOwnership(graph.NewObject(&t, &o), finalizers) && r.surroundings() != nil {
		if known := r.surroundings().ByUID(o.Meta.UID); known != nil {
			return stepIn(r.surroundings(), known, finalizers)
		}
	}
	linked := collect.WithOwners(ctx, r.Cluster, snapshot.Found{Type: t, Object: o})
	cluster := linked.ClusterReference()
	if _, known := r.parts[cluster]; !known && linked.IsProviders() && linked.Cluster != "" {
		r.parts[cluster] = collect.Parts(ctx, r.Cluster, cluster)
	}
	isOthers := func(part *capi.Object) bool { return !linked.Type.SharesProvider(*part.Type) }
	return NewStep(linked, finalizers, slices.DeleteFunc(slices.Clone(r.parts[cluster]), isOthers))
}

func (r *run) planNamed(ctx context.Context, t capi.Type, name string) (Step, error) {
	found, err := collect.Get(ctx, r.Cluster, t, t.API().In(r.Namespace), name)
	if err != nil {
		return Step{}, err
	} else if found == nil {
		return Step{}, apierrors.NewNotFound(t.GroupResource(), name)
	}
	picked, all := r.pick(t, &found.Object), text.List(found.Object.Meta.Finalizers, 10)
	switch {
	case len(picked) > 0:
		return r.step(ctx, t, found.Object, picked), nil
	case all == "":
		return Step{}, errors.New("it has no protected finalizer, nor any other")
	case r.finalizers != nil:
		return Step{}, fmt.Errorf("it has none of those finalizers, only %s", all)
	}
	return Step{}, fmt.Errorf("it has no protected finalizer that a rule names. Pass --blockers, or pick with --finalizer from: %s", all)
}

func (r *run) releaseNamed(ctx context.Context, names []kube.Named) error {
	var steps []Step
	resolved := map[string]capi.Type{}
	for i, named := range names {
		if slices.Index(names, named) < i {
			continue
		}
		if _, known := resolved[named.Kind]; !known {
			t, err := r.resolve(ctx, named.Kind)
			if err != nil {
				return err
			}
			resolved[named.Kind] = t
		}
		switch s, err := r.planNamed(ctx, resolved[named.Kind], named.Name); {
		case apierrors.IsNotFound(err) && len(names) > 1: // So that an interrupted run can be repeated.
			r.Note("%v", err)
		case err != nil:
			r.fail(named.Kind+"/"+named.Name, err)
		default:
			steps = append(steps, s)
		}
	}
	if slices.ContainsFunc(steps, r.mayTakeMachines) || len(names) > 1 && steps != nil {
		if err := r.agree(ctx, steps); err != nil {
			return err
		}
	}
	r.carryOut(ctx, steps)
	return nil
}

func (r *run) releaseSelected(ctx context.Context, kinds []string) error {
	var steps []Step
	passed := 0
	for _, kind := range kinds {
		t, err := r.resolve(ctx, kind)
		if err != nil {
			return err
		}
		query := kube.Query{Namespace: r.Namespace, Selector: r.selector, Whole: true}
		terminating, err := r.Records(ctx, t, query, (*capi.Record).Terminating)
		if err != nil {
			r.fail(kind, err)
		}
		for _, o := range terminating {
			if picked := r.pick(t, &o); len(picked) > 0 {
				steps = append(steps, r.step(ctx, t, o, picked))
			} else {
				passed++
			}
		}
	}
	if passed > 0 {
		r.Note("left out %s with none of the finalizers to release; --finalizer picks others", text.Count(passed, "terminating object"))
	}
	if steps == nil {
		if r.failures == nil {
			r.Note("no terminating object has anything to release")
		}
		return nil
	}
	if err := r.agree(ctx, steps); err != nil {
		return err
	}
	r.carryOut(ctx, steps)
	return nil
}
