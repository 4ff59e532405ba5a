package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	goyaml "go.yaml.in/yaml/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// file is the config as it is written.
type file struct {
	policy.Config
	// RawRules shadows Config.Rules. Rules are decoded one by one, as a type error's path leaves map keys out.
	RawRules          map[string]json.RawMessage `json:"rules"`
	NamespaceSelector metav1.LabelSelector       `json:"namespaceSelector"`
	Backfill          struct {
		Enabled    bool   `json:"enabled"`
		StuckAfter string `json:"stuckAfter"`
	} `json:"backfill"`
	Expectations struct {
		Enabled   bool                   `json:"enabled"`
		Window    string                 `json:"window"`
		Resources []metav1.GroupResource `json:"resources"`
	} `json:"expectations"`
	Events struct {
		Enabled bool `json:"enabled"`
	} `json:"events"`
}

// decode lays the text over what f already holds.
func (f *file) decode(text []byte) error {
	data, err := onlyDocument(text)
	if err != nil {
		return err
	}
	// The decoder would merge into the old map and the old list's items.
	children := f.Expectations.Resources
	f.RawRules, f.Expectations.Resources = nil, nil
	errs := decodeStrict("", data, f)
	if f.Expectations.Resources == nil {
		f.Expectations.Resources = children
	}
	if f.RawRules != nil {
		f.Rules = map[string]policy.Spec{}
	}
	for _, name := range slices.Sorted(maps.Keys(f.RawRules)) {
		var spec policy.Spec
		errs = append(errs, decodeStrict("rules."+name+".", f.RawRules[name], &spec)...)
		f.Rules[name] = spec
	}
	return utilerrors.NewAggregate(errs)
}

// onlyDocument converts YAML to JSON. It refuses a second document, which would otherwise be ignored in silence.
func onlyDocument(text []byte) ([]byte, error) {
	var documents []goyaml.MapSlice
	for decoder := goyaml.NewDecoder(bytes.NewReader(text)); ; {
		var document goyaml.MapSlice
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("want one YAML document with settings in it, found %d", len(documents))
	}
	data, err := yaml.YAMLToJSONStrict(text)
	if err == nil && string(data) == "null" {
		return nil, errors.New("the first YAML document is empty: remove the extra ---")
	}
	return data, err
}

func decodeStrict[T file | policy.Spec](prefix string, data []byte, into *T) []error {
	errs, err := strictjson.UnmarshalStrict(data, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The decoder counts the embedded struct as part of the path.
		path := strings.Trim(strings.TrimPrefix(prefix+mismatch.Field, "Config."), ".")
		return []error{fmt.Errorf("%s: got %s, want %s", path, mismatch.Value, mismatch.Type.Kind())}
	} else if err != nil {
		return []error{err}
	}
	for _, err := range errs {
		if unknown, ok := errors.AsType[strictjson.FieldError](err); ok {
			unknown.SetFieldPath(prefix + unknown.FieldPath())
		}
	}
	return errs
}
