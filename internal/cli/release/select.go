package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// resolve returns a kind on which the flags can pick a finalizer.
func (r *run) resolve(ctx context.Context, kind string) (*graph.Type, error) {
	rules := slices.DeleteFunc(slices.Clone(r.Rules.Rules), func(rule *policy.Rule) bool { return r.rule != "" && rule.Name != r.rule })
	resource, err := r.Resolve(ctx, kind, rules)
	t := &graph.Type{Resource: resource}
	switch {
	case err != nil, len(r.covering(&graph.Object{Type: t})) > 0:
		return t, err
	case r.rule != "":
		return nil, fmt.Errorf("no rule named %q covers %s", r.rule, resource.GroupResource())
	case r.finalizers == nil:
		return nil, fmt.Errorf("no rule covers %s; pick what to release with --finalizer", resource.GroupResource())
	}
	return t, nil
}

// plan picks the finalizers. One that no rule names is released only if --finalizer asks for it.
func (r *run) plan(t *graph.Type, object []byte) (s step, err error) {
	if s.Object, err = graph.Decode(t, object); err != nil {
		return s, err
	}
	asked, offered := sets.New(r.finalizers...), sets.New[string]()
	if r.rule == "" && len(asked) > 0 {
		offered.Insert(graph.Finalizers(&s.Meta)...).Insert(r.finalizers...)
	}
	for _, rule := range r.covering(s.Object) {
		if len(asked) > 0 || !rule.AnyFinalizer() {
			offered.Insert(rule.Protected(&s.Meta)...)
		}
	}
	s.atRisk, s.finalizers = s.ProviderIDs, slices.DeleteFunc(slices.Clone(s.Meta.Finalizers), func(f string) bool {
		return !offered.Has(f) || len(asked) > 0 && !asked.HasAny(f, policy.Any)
	})
	return s, nil
}

func (r *run) planNamed(ctx context.Context, t *graph.Type, name string) (step, error) {
	obj, err := r.Dynamic.Resource(t.GroupVersionResource).Namespace(t.In(r.Namespace)).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return step{}, err
	}
	raw, err := obj.MarshalJSON()
	if err != nil {
		return step{}, err
	}
	s, err := r.plan(t, raw)
	switch {
	case err != nil || len(s.finalizers) > 0:
		return s, err
	case len(s.Meta.Finalizers) == 0:
		return s, errors.New("it has no protected finalizer, nor any other")
	case r.finalizers != nil:
		return s, fmt.Errorf("it has none of those finalizers, only %s", text.List(s.Meta.Finalizers, 10))
	}
	return s, fmt.Errorf("it has no protected finalizer that a rule names. Pass --blockers, or pick with --finalizer from: %s", text.List(s.Meta.Finalizers, 10))
}

func (r *run) releaseNamed(ctx context.Context, names []cluster.Named) error {
	var plan []step
	resolved := map[string]*graph.Type{}
	for i, named := range names {
		if slices.Index(names, named) < i {
			continue
		}
		if resolved[named.Kind] == nil {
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
			plan = append(plan, s)
		}
	}
	if len(names) > 1 && plan != nil {
		if err := r.agree(ctx, plan); err != nil {
			return err
		}
	}
	r.carryOut(ctx, plan)
	return nil
}

func (r *run) releaseSelected(ctx context.Context, kinds []string) error {
	var plan []step
	passed := 0
	for _, kind := range kinds {
		t, err := r.resolve(ctx, kind)
		if err != nil {
			return err
		}
		query := cluster.Query{Resource: t.Resource, Namespace: r.Namespace, Selector: r.selector, Whole: true}
		if err := r.Each(ctx, query, func(object []byte) error {
			switch s, err := r.plan(t, object); {
			case err != nil || !s.Terminating():
				return err
			case len(s.finalizers) == 0:
				passed++
			default:
				plan = append(plan, s)
			}
			return nil
		}); err != nil {
			r.fail(kind, err)
		}
	}
	if passed > 0 {
		r.Note("left out %s with none of the finalizers to release; --finalizer picks others", text.Count(passed, "terminating object"))
	}
	if plan == nil {
		if r.failures == nil {
			r.Note("no terminating object has anything to release")
		}
		return nil
	}
	if err := r.agree(ctx, plan); err != nil {
		return err
	}
	r.carryOut(ctx, plan)
	return nil
}
