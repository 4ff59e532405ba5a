// Package config reads the service's config file.
package config

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

//go:embed default.yaml
var defaults []byte

// Reading says how much a config must get right.
type Reading int

const (
	// Strict is for the service, which must not run on a config that it only partly knows.
	Strict Reading = iota
	// Lenient is for the commands, which must work on whatever is installed. It skips keys that it does not know, and
	// leaves Uninjectable to its caller.
	Lenient
)

// Config is a checked config file.
type Config struct {
	// Digest identifies the text. The chart computes the same.
	Digest string
	// Skipped is a sentence about the keys that a Lenient reading left out, if any.
	Skipped string
	// Installation names the webhook configurations. It is empty outside the chart.
	Installation string

	// Rules are the enabled rules, sorted by name.
	Rules []*policy.Rule
	// Named holds the rules with no wildcard, once for each of their API groups.
	Named []*policy.Rule
	// Releasers are the releasers of each rule that names none of its own.
	Releasers []string
	// Controllers are the users that are never taken for tools.
	Controllers []string
	// Users matches both lists.
	Users users.Directory
	// Namespaces selects the namespaces in which the rules apply.
	Namespaces labels.Selector

	Backfill   bool
	StuckAfter time.Duration
	// Deletions has backfill count the stuck Clusters and Machines too.
	Deletions        bool
	PatchesPerSecond int
	// Children are the resources whose deletes earn receipts. There are none when expectations are off.
	Children []schema.GroupResource
	Window   time.Duration
	Events   bool
	SelfTest SelfTest

	DeletionOrder DeletionOrder
	// Protection selects the protected Clusters. HasProtection is false if the file has no selector, which then selects none.
	Protection    labels.Selector
	HasProtection bool
}

// DeletionOrder says which deletes are checked for coming too early.
type DeletionOrder struct {
	Mode    deletes.Mode `json:"mode"`
	Secrets bool         `json:"secrets"`
	// Groups are the providers' API groups.
	Groups []string `json:"groups"`
}

// AllGroups are the API groups in which deletes are checked: Cluster API's own, and the providers'.
func (o DeletionOrder) AllGroups() []string {
	return slices.Concat([]string{capi.Group}, capi.AccessoryGroups, o.Groups)
}

func (o DeletionOrder) check(path *field.Path) (errs field.ErrorList) {
	if modes := []deletes.Mode{deletes.Off, deletes.Audit, deletes.Deny}; !slices.Contains(modes, o.Mode) {
		errs = append(errs, field.NotSupported(path.Child("mode"), o.Mode, modes))
	}
	for i, group := range o.Groups {
		if len(validation.IsDNS1123Subdomain(group)) > 0 {
			errs = append(errs, field.Invalid(path.Child("groups").Index(i), group, "must be an API group, with no version"))
		}
	}
	return errs
}

// SelfTest says how often to have the API server call a replica, and from which namespace. It is zero if that is off.
type SelfTest struct {
	Interval  time.Duration
	Namespace string
}

// Parse checks a config file as the service does.
func Parse(text []byte) (*Config, error) { return Strict.Parse(text, nil) }

// Parse checks a config file, and its additions if there are any. Keys that they leave out keep their defaults; the file's
// rules, if given, replace the default rules, and those of the additions join them.
func (r Reading) Parse(text, additions []byte) (*Config, error) { return r.parse(text, additions, nil) }

// parse checks the three parts of a config. The digest leaves the later file out, to match the webhooks that were rendered with such
// a config.
func (r Reading) parse(text, additions, later []byte) (*Config, error) {
	var f file
	var unknown []error
	layers := []struct {
		text      []byte
		keepRules bool
	}{{defaults, false}, {text, false}, {additions, true}, {later, true}}
	for _, layer := range layers {
		if layer.text == nil && layer.keepRules {
			continue
		}
		more, err := f.decode(layer.text, layer.keepRules)
		if err != nil {
			return nil, err
		}
		unknown = append(unknown, more...)
	}
	if r == Strict && unknown != nil {
		return nil, utilerrors.NewAggregate(unknown)
	}
	c, err := f.check(r)
	if err != nil {
		return nil, errors.Join(err, utilerrors.NewAggregate(unknown)) // A misspelt key may be the cause.
	}
	c.Digest = digest(text, additions)
	if unknown != nil {
		keys := utilerrors.NewAggregate(unknown)
		c.Skipped = fmt.Sprintf("skipped what this binary does not know, which is misspelt or from a later version: %v", keys)
	}
	return c, nil
}

func digest(text, additions []byte) string {
	whole := bytes.TrimSpace(text)
	if additions != nil {
		whole = slices.Concat(whole, []byte("\n"), bytes.TrimSpace(additions))
	}
	sum := sha256.Sum256(whole)
	return hex.EncodeToString(sum[:6])
}

func (f *file) check(r Reading) (*Config, error) {
	rules, err := policy.Compile(f.Config)
	if err != nil {
		return nil, err
	}
	c := &Config{
		Installation: f.Installation, Rules: rules, Releasers: f.Releasers, Controllers: f.Controllers,
		Backfill: f.Backfill.Enabled, Deletions: f.Backfill.Deletions, PatchesPerSecond: f.Backfill.PatchesPerSecond,
		Events: f.Events.Enabled, DeletionOrder: f.DeletionOrder,
	}
	if c.Controllers == nil {
		c.Controllers = users.KnownControllers()
	}
	if c.Users.Managers, err = users.Compile(c.Releasers); err != nil {
		return nil, fmt.Errorf("releasers: %w", err)
	}
	if c.Users.Controllers, err = users.Compile(c.Controllers); err != nil {
		return nil, fmt.Errorf("controllers: %w", err)
	}

	errs := metavalidation.ValidateLabelSelector(&f.NamespaceSelector,
		metavalidation.LabelSelectorValidationOptions{}, field.NewPath("namespaceSelector"))
	errs = append(errs, metavalidation.ValidateLabelSelector(f.Protection.Selector,
		metavalidation.LabelSelectorValidationOptions{}, field.NewPath("protection", "selector"))...)
	errs = append(errs, f.DeletionOrder.check(field.NewPath("deletionOrder"))...)
	for _, rule := range rules {
		for _, group := range rule.APIGroups() {
			if !rule.Wildcard() {
				c.Named = append(c.Named, rule.For(schema.GroupResource{Group: group, Resource: rule.Resource}))
			}
		}
	}
	for _, rule := range c.Named {
		if r == Strict {
			errs = append(errs, Uninjectable(rule)...)
		}
	}
	duration := func(path *field.Path, value string) time.Duration {
		d, err := time.ParseDuration(value)
		if err != nil || d <= 0 {
			errs = append(errs, field.Invalid(path, value, "must be a positive duration, such as 10m"))
		}
		return d
	}
	c.StuckAfter = duration(field.NewPath("backfill", "stuckAfter"), f.Backfill.StuckAfter)
	c.Window = duration(field.NewPath("expectations", "window"), f.Expectations.Window)
	if c.PatchesPerSecond < 1 {
		errs = append(errs, field.Invalid(field.NewPath("backfill", "patchesPerSecond"), c.PatchesPerSecond, "must be at least 1"))
	}
	if f.SelfTest.Interval != "" {
		c.SelfTest = SelfTest{duration(field.NewPath("selfTest", "interval"), f.SelfTest.Interval), f.SelfTest.Namespace}
	}
	for i, child := range f.Expectations.Resources {
		path := field.NewPath("expectations", "resources").Index(i)
		if len(validation.IsDNS1123Label(child.Resource)) > 0 {
			errs = append(errs, field.Invalid(path.Child("resource"), child.Resource, "must be a lower-case plural, such as pods"))
		}
		if child.Group != "" && len(validation.IsDNS1123Subdomain(child.Group)) > 0 {
			errs = append(errs, field.Invalid(path.Child("group"), child.Group, "must be an API group, with no version"))
		}
		if f.Expectations.Enabled {
			c.Children = append(c.Children, schema.GroupResource(child))
		}
	}
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	if c.Namespaces, err = metav1.LabelSelectorAsSelector(&f.NamespaceSelector); err != nil {
		return nil, fmt.Errorf("namespaceSelector: %w", err)
	}
	c.HasProtection = f.Protection.Selector != nil && c.DeletionOrder.Mode != deletes.Off
	if c.Protection, err = metav1.LabelSelectorAsSelector(f.Protection.Selector); err != nil {
		return nil, fmt.Errorf("protection.selector: %w", err)
	}
	return c, nil
}
