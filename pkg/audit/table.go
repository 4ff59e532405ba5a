package audit

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// table reads a table that has a column for each field, as a log console saves the fields that it has parsed.
type table struct {
	*rows
	search *search
	header []string
	// fields has the record's field for each column, or "" for a column that is not ours.
	fields []string
}

// separators takes the separators out of a column's name. Its case needs no care, as the JSON decoder ignores that.
var separators = strings.NewReplacer(" ", "", "_", "", "-", "")

// newTable returns a table for the header, or nil if the line is not the header of a table of records.
func newTable(header []byte, more *lines, s *search) *table {
	if bytes.ContainsAny(header, "{}") {
		return nil
	}
	for _, comma := range ",;\t|" {
		t := &table{rows: &rows{comma: comma, more: more, yield: s.yield}, search: s}
		t.header = t.lazily(header)
		t.fields = fieldsOf(t.header)
		if t.fields != nil {
			return t
		}
	}
	return nil
}

// fieldsOf returns the field of each column, or nil unless there are columns for the decision and the user. The names may share a
// prefix, as in jsonPayload.decision.
func fieldsOf(header []string) (fields []string) {
	var names []string
	for _, column := range header {
		names = append(names, strings.ToLower(separators.Replace(column)))
	}
	all := sets.New(names...)
	i := slices.IndexFunc(names, func(name string) bool {
		prefix, isDecision := strings.CutSuffix(name, "decision")
		return isDecision && all.Has(prefix+"user")
	})
	if i < 0 {
		return nil
	}
	for _, name := range names {
		field, ours := strings.CutPrefix(name, strings.TrimSuffix(names[i], "decision"))
		if !ours {
			field = ""
		}
		fields = append(fields, field)
	}
	return fields
}

func (t *table) add(first line) {
	for _, r := range t.from(first) {
		t.read(r)
		t.search.endItem()
	}
}

func (t *table) read(r row) {
	isRule := strings.Trim(strings.Join(r.cells, ""), "-: ") == ""
	if isRule || slices.Equal(r.cells, t.header) {
		return
	}
	fields := map[string]json.RawMessage{}
	for i, cell := range r.cells[:min(len(r.cells), len(t.fields))] {
		fields[t.fields[i]] = encodeCell(t.fields[i], cell)
		t.search.unwrap(t.fields[i], []byte(cell)) // A column may hold the whole line too.
	}
	hasDecision := len(fields["decision"]) > len(`""`)
	switch {
	case len(t.search.recent) > 0:
	case r.broken, hasDecision && len(r.cells) < len(t.fields):
		t.search.damaged = true
	case hasDecision:
		object, _ := json.Marshal(fields) // Each value was encoded above.
		t.search.record(object)
	}
}

func encodeCell(field, cell string) (encoded json.RawMessage) {
	switch field {
	case "enforced", "dryrun", "tool":
		truth, _ := strconv.ParseBool(cell) // An empty cell is false.
		return strconv.AppendBool(nil, truth)
	case "finalizers", "providerids":
		encoded, _ = json.Marshal(items(cell, `[]"', `))
	case "neededby", "mayremain": // Their items have a space in them.
		encoded, _ = json.Marshal(items(strings.ReplaceAll(cell, ", ", ","), `[]"',`))
	default:
		encoded, _ = json.Marshal(cell) // Strings always encode.
	}
	return encoded
}

func items(list, between string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(between, r) })
}
