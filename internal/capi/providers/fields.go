package providers

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Fields is a JSON object whose shape is each provider's own.
type Fields map[string]any

// Text returns a field that is a string, or else "".
func (f Fields) Text(key string) string {
	text, _ := f[key].(string)
	return text
}

// Object returns a field that is an object, or else nil.
func (f Fields) Object(key string) Fields {
	object, _ := f[key].(map[string]any)
	return object
}

// Path leads to values, by keys with dots between them. It goes through every item of a list. A key that ends in * stands
// for all that start so, and one in brackets may have dots of its own.
type Path string

// Value is a value that a Path has led to.
type Value struct {
	// Text is a string, a number or a boolean as text. It is empty for an object.
	Text   string
	Object Fields
	// Parent is the object that holds the value.
	Parent Fields
}

// At returns the values at a path, in a fixed order.
func (f Fields) At(path Path) (values []Value) {
	key, rest := path.first()
	keys := []string{key}
	if prefix, isPattern := strings.CutSuffix(key, "*"); isPattern {
		keys = slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	}
	for _, key := range keys {
		for _, value := range f.Values(key) {
			if rest == "" {
				values = append(values, value)
			} else {
				values = append(values, value.Object.At(rest)...)
			}
		}
	}
	return values
}

// First returns the text of the first value at a path, or "".
func (f Fields) First(path Path) string {
	if values := f.At(path); len(values) > 0 {
		return values[0].Text
	}
	return ""
}

func (p Path) first() (key string, rest Path) {
	key, after, _ := strings.Cut(string(p), ".")
	if inner, isQuoted := strings.CutPrefix(string(p), "["); isQuoted {
		key, after, _ = strings.Cut(inner, "]")
	}
	return key, Path(strings.TrimPrefix(after, "."))
}

// Values returns a field's value, or the items of its list. It leaves out what is null or an empty string.
func (f Fields) Values(key string) (values []Value) {
	items, isList := f[key].([]any)
	if !isList {
		items = []any{f[key]}
	}
	for _, item := range items {
		value := Value{Parent: f}
		switch item := item.(type) {
		case map[string]any:
			value.Object = item
		case string:
			value.Text = item
		case bool:
			value.Text = strconv.FormatBool(item)
		case int64:
			value.Text = strconv.FormatInt(item, 10)
		}
		if value.Object != nil || value.Text != "" {
			values = append(values, value)
		}
	}
	return values
}

// Walk visits this object and each within it, in no order, with the keys that lead there.
func (f Fields) Walk(visit func(path []string, object Fields)) {
	var descend func(path []string, value any)
	descend = func(path []string, value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				descend(path, item)
			}
		case map[string]any:
			visit(path, value)
			for key, item := range value {
				descend(append(path, key), item)
			}
		}
	}
	descend(make([]string, 0, 16), map[string]any(f))
}
