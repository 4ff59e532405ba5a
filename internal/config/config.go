// Package config reads the service's config file.
package config

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

//go:embed default.yaml
var defaults []byte

// Config is a checked config file.
type Config struct {
	// Digest identifies the file's text. The chart computes the same.
	Digest string
	// Rules are the enabled rules, sorted by name.
	Rules []*policy.Rule
	// Releasers are those of each rule that names none of its own.
	Releasers []string
	// Namespaces selects the namespaces in which the rules apply.
	Namespaces labels.Selector

	Backfill   bool
	StuckAfter time.Duration
	// Children are the resources whose deletes earn receipts. There are none when expectations are off.
	Children []schema.GroupResource
	Window   time.Duration
	Events   bool
}

// Load reads the file at path, or the defaults if path is empty.
func Load(path string) (*Config, error) {
	if path == "" {
		return Parse(defaults)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	c, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("config %s: %w", path, err)
	}
	return c, nil
}

// Parse checks a config file. Keys that it leaves out keep their defaults; rules, if given, replace the default rules.
func Parse(text []byte) (*Config, error) {
	var f file
	if err := errors.Join(f.decode(defaults), f.decode(text)); err != nil {
		return nil, err
	}
	rules, err := policy.Compile(f.Config)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(bytes.TrimSpace(text))
	c := &Config{
		Digest: hex.EncodeToString(sum[:6]), Rules: rules, Releasers: f.Releasers,
		Backfill: f.Backfill.Enabled, Events: f.Events.Enabled,
	}

	errs := metavalidation.ValidateLabelSelector(&f.NamespaceSelector,
		metavalidation.LabelSelectorValidationOptions{}, field.NewPath("namespaceSelector"))
	duration := func(path *field.Path, value string) time.Duration {
		d, err := time.ParseDuration(value)
		if err != nil || d <= 0 {
			errs = append(errs, field.Invalid(path, value, "must be a positive duration, such as 10m"))
		}
		return d
	}
	c.StuckAfter = duration(field.NewPath("backfill", "stuckAfter"), f.Backfill.StuckAfter)
	c.Window = duration(field.NewPath("expectations", "window"), f.Expectations.Window)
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
	return c, nil
}
