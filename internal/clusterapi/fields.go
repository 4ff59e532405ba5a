package clusterapi

import "strconv"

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

// texts returns a field that is a string, a whole number, or a list of strings.
func (f Fields) texts(key string) (all []string) {
	switch value := f[key].(type) {
	case string:
		return []string{value}
	case int64:
		return []string{strconv.FormatInt(value, 10)}
	case []any:
		for _, item := range value {
			if text, ok := item.(string); ok {
				all = append(all, text)
			}
		}
	}
	return all
}

// walk visits this object and each within it, in no order, with the keys that lead there.
func (f Fields) walk(visit func(path []string, object Fields)) {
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
