package policy

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Rule is a checked Spec with its defaults filled in. Get one from Compile, and do not change it.
type Rule struct {
	Name string
	Spec

	selector   labels.Selector
	finalizers sets.Set[string]
	releasers  releasers
	// ownReleasers says that the rule has releasers of its own, in place of the config's.
	ownReleasers bool
	// ahead holds the rules that take precedence: Any in this rule does not cover their finalizers.
	ahead []*Rule
}

func newRule(name string, spec Spec, controllers []string) (*Rule, error) {
	r := &Rule{Name: name, Spec: spec, selector: labels.Everything(), finalizers: sets.New(spec.Finalizers...)}
	var err error
	if spec.Selector != nil {
		if r.selector, err = metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
			return nil, fmt.Errorf("rules.%s.selector: %w", name, err)
		}
	}
	if r.releasers, err = compileReleasers(spec, controllers); err != nil {
		return nil, fmt.Errorf("rules.%s.releasers: %w", name, err)
	}
	return r, nil
}

// GroupResource is the resource that the rule covers, in every version. If it covers several, call For first.
func (r *Rule) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}

// Scope selects the objects that the rule covers.
func (r *Rule) Scope() labels.Selector {
	if r.selector == nil {
		return labels.Everything()
	}
	return r.selector
}

// Protected returns the rule's finalizers that the object carries, or none if it is out of scope. If the
// rule covers several resources, call For first.
func (r *Rule) Protected(obj *metav1.ObjectMeta) []string {
	if obj == nil || !r.matches(obj) {
		return nil
	}
	var protected []string
	covers := r.finalizers.Has
	if r.AnyFinalizer() {
		covers = r.unclaimed(obj)
	}
	for _, name := range obj.Finalizers {
		if covers(name) {
			protected = append(protected, name)
		}
	}
	return protected
}

// lost returns the protected finalizers that a request removes, or all of them if it takes the object out of scope.
func (r *Rule) lost(req Request) []string {
	if !r.matches(req.New) {
		return without(r.Protected(req.Old), nil)
	}
	return without(r.Protected(req.Old), req.New.Finalizers)
}

// Missing returns the finalizers that the rule would inject into the object.
func (r *Rule) Missing(obj *metav1.ObjectMeta) []string {
	if !r.Inject || !r.matches(obj) || r.handedOver(obj) {
		return nil
	}
	return without(r.Finalizers, obj.Finalizers)
}

func (r *Rule) matches(obj *metav1.ObjectMeta) bool {
	return r.selector.Matches(labels.Set(obj.Labels))
}

func (r *Rule) handedOver(obj *metav1.ObjectMeta) bool {
	return r.Handover != nil && metav1.HasAnnotation(*obj, r.Handover.Annotation)
}

// without returns each name that is not among the others, once.
func without(names, others []string) []string {
	if len(names) == 0 {
		return nil
	}
	skip := sets.New(others...)
	var rest []string
	for _, name := range names {
		if !skip.Has(name) {
			rest = append(rest, name)
			skip.Insert(name)
		}
	}
	return rest
}
