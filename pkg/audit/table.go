package audit

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// table reads a table that has a column for each field, as a log console saves the fields that it has parsed.
type table struct {
	comma  rune
	header []string
	// fields has each column's, or "" if it is someone else's.
	fields []string
	row    []byte
	quotes int
}

func cells(row []byte, comma rune) []string {
	reader := csv.NewReader(bytes.NewReader(row))
	reader.Comma, reader.LazyQuotes = comma, true
	all, _ := reader.Read() // With lazy quotes, only an empty row fails.
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return all
}

// newTable returns nil unless the line is such a header. The names may share a prefix, as in jsonPayload.decision.
func newTable(line []byte) *table {
	if bytes.ContainsAny(line, "{}") {
		return nil
	}
	for _, comma := range ",;\t|" {
		t := &table{comma: comma, header: cells(bytes.TrimPrefix(line, []byte("\ufeff")), comma)}
		var names []string
		for _, column := range t.header {
			names = append(names, strings.ToLower(separators.Replace(column)))
		}
		for _, name := range names {
			if prefix, ok := strings.CutSuffix(name, "decision"); ok && slices.Contains(names, prefix+"user") {
				t.fields = make([]string, len(names))
				for i, name := range names {
					if field, ours := strings.CutPrefix(name, prefix); ours {
						t.fields[i] = field
					}
				}
				return t
			}
		}
	}
	return nil
}

// separators go from a column's name, and so does its case, which the JSON decoder ignores.
var separators = strings.NewReplacer(" ", "", "_", "", "-", "")

// feed takes the next piece of a line. A row goes on while a quote is open.
func (t *table) feed(f *finder, piece []byte, ends bool) {
	if t.row, t.quotes = append(t.row, piece...), t.quotes+bytes.Count(piece, []byte(`"`)); ends {
		t.row = append(t.row, '\n')
	}
	open := t.quotes%2 == 1 && (t.row[0] == '"' || bytes.Contains(t.row, []byte(string(t.comma)+`"`)))
	if ends && !open || len(t.row) > maxHeld {
		t.finish(f)
	}
}

// finish reads the row. It does nothing on a nil table.
func (t *table) finish(f *finder) {
	if t == nil {
		return
	}
	row := cells(t.row, t.comma)
	t.row, t.quotes = t.row[:0], 0
	if slices.Equal(row, t.header) || strings.Trim(strings.Join(row, ""), "-: ") == "" {
		return
	}
	defer f.endEntry()
	fields := map[string]json.RawMessage{}
	for i, value := range row[:min(len(row), len(t.fields))] {
		switch f.key = t.fields[i]; f.key {
		case "enforced", "dryrun":
			truth, _ := strconv.ParseBool(value) // An empty cell is false.
			fields[f.key] = strconv.AppendBool(nil, truth)
		case "finalizers", "providerids":
			fields[f.key], _ = json.Marshal(strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`[]"', `, r) }))
		default:
			fields[f.key], _ = json.Marshal(value) // Strings always encode.
			f.seeValue(fields[f.key])              // A column may hold the whole line too.
		}
	}
	if len(f.recent) > 0 || len(fields["decision"]) <= len(`""`) {
		return
	}
	object, _ := json.Marshal(fields)
	if record, err := parse(object); err == nil && len(row) >= len(t.fields) {
		f.add(record)
	} else {
		f.damaged = true
	}
}
