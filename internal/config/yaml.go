package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// toJSON reads YAML with Helm's own library. Unlike Helm it refuses a repeated key and a second document, either of
// which would be ignored in silence. That takes another parser, as Helm's, when strict, also refuses a merge key.
func toJSON(text []byte) ([]byte, error) {
	documents := 0
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var document map[string]any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if document != nil {
			documents++
		}
	}
	if documents != 1 {
		return nil, fmt.Errorf("want one YAML document with settings in it, found %d", documents)
	}
	var settings map[string]any
	if err := yaml.Unmarshal(text, &settings); err != nil {
		return nil, err
	}
	if settings == nil {
		return nil, errors.New("the first YAML document is empty: remove the extra ---")
	}
	// To YAML, a bare off is false.
	if order, ok := settings["deletionOrder"].(map[string]any); ok && order["mode"] == false {
		order["mode"] = "off"
	}
	return json.Marshal(untype(settings, false))
}

// textKeys, like matchLabels, hold names and label values, which YAML may have taken for numbers or booleans.
var textKeys = []string{"annotation", "finalizers", "matchExpressions", "releasers", "restoreWhenAdding"}

// untype turns the numbers and booleans under textKeys back into text. It leaves a number that may have lost digits, so that it is
// refused.
func untype(value any, isText bool) any {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			_, isMap := item.(map[string]any) // Then the key may be a rule's name.
			value[key] = untype(item, isText || key == "matchLabels" || !isMap && slices.Contains(textKeys, key))
		}
	case []any:
		for i, item := range value {
			value[i] = untype(item, isText)
		}
	case bool:
		if isText {
			return strconv.FormatBool(value)
		}
	case float64:
		if isText && value == math.Floor(value) && math.Abs(value) < 1<<53 {
			return strconv.FormatInt(int64(value), 10)
		}
	}
	return value
}
