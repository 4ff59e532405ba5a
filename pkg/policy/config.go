// Package policy holds the rules, and decides each request as a pure function of the old and new metadata and the
// requester. It knows nothing of HTTP, clients, logs or any particular kind.
package policy

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/topology-guard/topology-guard/internal/users"
)

// Mode says what happens when someone drops a protected finalizer from a live object.
type Mode string

const (
	// ModeRestore puts the finalizer back and lets the rest of the request through.
	ModeRestore Mode = "restore"
	// ModeDeny refuses the request.
	ModeDeny Mode = "deny"
	// ModeAudit changes and refuses nothing, and reports what ModeRestore would have done.
	ModeAudit Mode = "audit"
)

// Any stands for every resource of a rule's groups. As a finalizer it stands for all on an object, but for the garbage
// collector's two and those that another rule protects there.
const Any = "*"

// Config is a set of rules and the defaults that they share.
type Config struct {
	Mode Mode `json:"mode"`
	// Releasers are whole user names, in which * matches within one colon-separated part.
	Releasers []string `json:"releasers"`
	// Controllers are users, written as Releasers are, that are never taken for tools. When nil, they are the known providers and
	// products that run with wide permissions.
	Controllers []string        `json:"controllers,omitzero"`
	Rules       map[string]Spec `json:"rules"`
}

// Spec is one rule as users write it.
type Spec struct {
	// Enabled is true when nil.
	Enabled *bool  `json:"enabled,omitempty"`
	Group   string `json:"group"`
	// Groups takes the place of Group, for a rule on several.
	Groups []string `json:"groups,omitempty"`
	// Resource may be Any.
	Resource string `json:"resource"`
	// Selector matches every object when nil.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Finalizers are names, or Any alone.
	Finalizers []string `json:"finalizers"`
	// Inject requires the finalizers on every live object in scope.
	Inject bool `json:"inject,omitempty"`
	// RestoreWhenAdding are finalizers whose controllers overwrite the whole list when they add one. A releaser that adds one
	// of them to a live object, and drops a protected finalizer in the same write, did not mean to. Any stands for all.
	RestoreWhenAdding []string  `json:"restoreWhenAdding,omitempty"`
	Handover          *Handover `json:"handover,omitempty"`
	// Mode overrides Config.Mode when set.
	Mode Mode `json:"mode,omitempty"`
	// Releasers overrides Config.Releasers when not nil. An empty list means nobody.
	Releasers []string `json:"releasers,omitzero"`
	// AnyController makes every other ServiceAccount a releaser too, unless it is a tool. See Rule.MayBeTool.
	AnyController bool `json:"anyController,omitempty"`
}

// Handover describes a tool that marks an object, and then removes it without its cleanup.
type Handover struct {
	Annotation string     `json:"annotation"`
	Requires   Permission `json:"requires"`
}

// Permission is an RBAC permission. Resource may name a subresource, as in "machinesets/finalizers".
type Permission struct {
	Verb     string `json:"verb"`
	Group    string `json:"group"`
	Resource string `json:"resource"`
}

// Compile checks the config and returns its enabled rules, sorted by name. Each error carries its field's path.
func Compile(c Config) ([]*Rule, error) {
	errs := validateMode(c.Mode, field.NewPath("mode"))
	errs = append(errs, validateReleasers(c.Releasers, field.NewPath("releasers"))...)
	errs = append(errs, validateReleasers(c.Controllers, field.NewPath("controllers"))...)
	names := slices.Sorted(maps.Keys(c.Rules))
	for _, name := range names {
		path := field.NewPath("rules", name)
		errs = append(errs, invalid(path, name, validation.IsDNS1123Label(name))...)
		errs = append(errs, c.Rules[name].validate(path)...)
	}
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}

	if c.Controllers == nil {
		c.Controllers = users.KnownControllers()
	}
	var rules []*Rule
	for _, name := range names {
		spec := c.Rules[name]
		if spec.Enabled != nil && !*spec.Enabled {
			continue
		}
		if spec.Mode == "" {
			spec.Mode = c.Mode
		}
		own := spec.Releasers != nil
		if !own {
			spec.Releasers = c.Releasers
		}
		rule, err := newRule(name, spec, c.Controllers)
		if err != nil {
			return nil, err
		}
		rule.ownReleasers = own
		rules = append(rules, rule)
	}
	settleOverlaps(rules)
	return rules, nil
}

func (s Spec) validate(path *field.Path) field.ErrorList {
	errs := s.validateKinds(path)
	errs = append(errs, metavalidation.ValidateLabelSelector(s.Selector,
		metavalidation.LabelSelectorValidationOptions{}, path.Child("selector"))...)
	if s.Mode != "" {
		errs = append(errs, validateMode(s.Mode, path.Child("mode"))...)
	}
	errs = append(errs, validateReleasers(s.Releasers, path.Child("releasers"))...)

	if len(s.Finalizers) == 0 {
		errs = append(errs, field.Required(path.Child("finalizers"), "a rule protects at least one finalizer"))
	}
	errs = append(errs, validateFinalizers(s.Finalizers, path.Child("finalizers"))...)
	errs = append(errs, validateFinalizers(s.RestoreWhenAdding, path.Child("restoreWhenAdding"))...)

	if s.Inject && s.Wildcard() {
		errs = append(errs, field.Forbidden(path.Child("inject"), "a rule with * cannot inject; name its resource and its finalizers"))
	}

	if h := s.Handover; h != nil {
		at := path.Child("handover")
		errs = append(errs, invalid(at.Child("annotation"), h.Annotation, validation.IsQualifiedName(h.Annotation))...)
		at = at.Child("requires")
		errs = append(errs, invalid(at.Child("verb"), h.Requires.Verb, validation.IsDNS1123Label(h.Requires.Verb))...)
		errs = append(errs, validateResource(h.Requires.Resource, at.Child("resource"))...)
		errs = append(errs, validateGroup(h.Requires.Group, at.Child("group"))...)
	}
	return errs
}

func validateFinalizers(names []string, path *field.Path) (errs field.ErrorList) {
	seen := sets.New[string]()
	for i, name := range names {
		at := path.Index(i)
		if name != Any {
			errs = append(errs, invalid(at, name, validation.IsQualifiedName(name))...)
		} else if len(names) > 1 {
			errs = append(errs, field.Invalid(at, name, "must stand alone; give the others a rule of their own"))
		}
		if seen.Has(name) {
			errs = append(errs, field.Duplicate(at, name))
		}
		seen.Insert(name)
	}
	return errs
}

func (s Spec) validateKinds(path *field.Path) field.ErrorList {
	errs := validateGroup(s.Group, path.Child("group"))
	if s.Resource != Any {
		errs = append(errs, validateResource(s.Resource, path.Child("resource"))...)
	}
	at := path.Child("groups")
	switch {
	case s.Groups != nil && len(s.Groups) == 0:
		errs = append(errs, field.Required(at, `name at least one; the core group is ""`))
	case s.Groups != nil && s.Group != "":
		errs = append(errs, field.Forbidden(at, "set group or groups, not both"))
	}
	for i, group := range s.Groups {
		errs = append(errs, validateGroup(group, at.Index(i))...)
		if slices.Index(s.Groups, group) < i {
			errs = append(errs, field.Duplicate(at.Index(i), group))
		}
	}
	return errs
}

func validateResource(resource string, path *field.Path) field.ErrorList {
	return invalid(path, resource, validation.IsDNS1123Label(resource))
}

func validateGroup(group string, path *field.Path) field.ErrorList {
	if group == "" {
		return nil
	}
	return invalid(path, group, validation.IsDNS1123Subdomain(group))
}

func validateMode(mode Mode, path *field.Path) field.ErrorList {
	modes := []Mode{ModeRestore, ModeDeny, ModeAudit}
	if slices.Contains(modes, mode) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, mode, modes)}
}

func validateReleasers(releasers []string, path *field.Path) (errs field.ErrorList) {
	for i, name := range releasers {
		if name == "" || name != strings.TrimSpace(name) {
			errs = append(errs, field.Invalid(path.Index(i), name, "must be a user name with no space around it"))
		}
	}
	return errs
}

func invalid(path *field.Path, value string, problems []string) field.ErrorList {
	if len(problems) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, value, problems[0])}
}
