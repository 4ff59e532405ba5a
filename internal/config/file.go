package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	strictjson "sigs.k8s.io/json"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// file is the config as it is written.
type file struct {
	policy.Config
	// RawRules shadows Config.Rules. Rules are decoded one by one, as a type error's path leaves map keys out.
	RawRules          json.RawMessage      `json:"rules"`
	Installation      string               `json:"installation"`
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
	Backfill          struct {
		Enabled          bool   `json:"enabled"`
		StuckAfter       string `json:"stuckAfter"`
		Deletions        bool   `json:"deletions"`
		PatchesPerSecond int    `json:"patchesPerSecond"`
	} `json:"backfill"`
	Expectations struct {
		Enabled   bool                   `json:"enabled"`
		Window    string                 `json:"window"`
		Resources []metav1.GroupResource `json:"resources"`
	} `json:"expectations"`
	SelfTest struct {
		Interval  string `json:"interval"`
		Namespace string `json:"namespace"`
	} `json:"selfTest"`
	Events struct {
		Enabled bool `json:"enabled"`
	} `json:"events"`
	DeletionOrder DeletionOrder `json:"deletionOrder"`
	Protection    struct {
		Selector *metav1.LabelSelector `json:"selector"`
	} `json:"protection"`
}

// decode lays the text over what f already holds, and returns the keys that it does not know.
func (f *file) decode(text []byte, keepRules bool) (unknown []error, err error) {
	data, err := toJSON(text)
	if err != nil {
		return nil, err
	}
	// The decoder would merge into the old list's items.
	children := f.Expectations.Resources
	f.RawRules, f.Expectations.Resources = nil, nil
	if unknown, err = decodeJSON("", data, f); err != nil {
		return nil, err
	}
	if f.Expectations.Resources == nil {
		f.Expectations.Resources = children
	}
	if f.RawRules == nil {
		return unknown, nil
	}

	var rules map[string]json.RawMessage
	if json.Unmarshal(f.RawRules, &rules) != nil {
		return nil, errors.New("rules: want a map of names to rules")
	} else if rules == nil {
		return nil, errors.New("rules: the key has no value. Remove it to keep the default rules, or write rules: {} for none")
	}
	var errs []error
	if !keepRules {
		f.Rules = map[string]policy.Spec{}
	}
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		var spec policy.Spec
		more, err := decodeJSON("rules."+name+".", rules[name], &spec)
		f.Rules[name] = spec
		unknown = append(unknown, more...)
		errs = append(errs, err)
	}
	return unknown, utilerrors.NewAggregate(errs)
}

func decodeJSON[T file | policy.Spec](prefix string, data []byte, into *T) (unknown []error, err error) {
	unknown, err = strictjson.UnmarshalStrict(data, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The decoder counts the embedded struct as part of the path.
		path := strings.Trim(strings.TrimPrefix(prefix+mismatch.Field, "Config."), ".")
		return nil, fmt.Errorf("%s: got %s, want %s", path, mismatch.Value, mismatch.Type.Kind())
	}
	for _, err := range unknown {
		if key, ok := errors.AsType[strictjson.FieldError](err); ok {
			key.SetFieldPath(prefix + key.FieldPath())
		}
	}
	return unknown, err
}
