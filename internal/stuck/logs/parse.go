package logs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

// records yields each record and its time. klog spreads a value with line breaks over lines that begin with a tab, and
// ends it with one that begins with " >".
func records(log []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(at, record []byte) bool) {
		var at, record []byte
		for line := range bytes.Lines(log) {
			stamp, rest, _ := bytes.Cut(line, []byte(" "))
			if bytes.HasPrefix(rest, []byte("\t")) || bytes.HasPrefix(rest, []byte(" >")) {
				record = append(record, rest...)
				continue
			}
			if !yield(at, record) {
				return
			}
			at = stamp
			record = append(record[:0], rest...)
		}
		yield(at, record)
	}
}

// entry is one record.
type entry struct {
	message, err string
	failed       bool
	// values are by key. An object is NAMESPACE/NAME.
	values map[string]string
}

func (e entry) text() string {
	if e.err == "" || e.message == "Reconciler error" || e.message == "" {
		return cmp.Or(e.err, e.message)
	}
	return e.message + ": " + e.err
}

// subjects returns the object that was being reconciled, or else each that the record names under its kind.
func (e entry) subjects() (all []capi.Reference) {
	named := func(kind string) capi.Reference {
		if namespace, name, namespaced := strings.Cut(e.values[kind], "/"); namespaced {
			return capi.Reference{Namespace: namespace, Kind: kind, Name: name}
		}
		return capi.Reference{Kind: kind, Name: e.values[kind]}
	}
	kind := e.values["controllerKind"]
	switch {
	case kind != "" && e.values[kind] != "":
		return []capi.Reference{named(kind)}
	case kind != "":
		return []capi.Reference{{Namespace: e.values["namespace"], Kind: kind, Name: e.values["name"]}}
	}
	for key := range e.values {
		all = append(all, named(key))
	}
	return all
}

var (
	consoleForm = regexp.MustCompile(`^\S+\t(?i:debug|info|warn|error|level\(-?\d+\))\t`)
	knownForm   = regexp.MustCompile(`^\{.*"(msg|message)"|^[IWEF]\d{4} |` + consoleForm.String())
)

// parseConsole reads zap's console form, in which tabs part the time, the level, any logger and caller, the message, and JSON.
func parseConsole(record []byte) entry {
	line, _, _ := bytes.Cut(record, []byte("\n"))
	head, values, _ := bytes.Cut(line, []byte("\t{"))
	e := parseJSON(append([]byte("{"), values...))
	columns := strings.Split(string(head), "\t")
	e.message, e.failed = columns[len(columns)-1], strings.EqualFold(columns[1], "error")
	return e
}

func parse(record []byte) entry {
	var e entry
	switch {
	case bytes.HasPrefix(record, []byte("{")):
		e = parseJSON(record)
	case consoleForm.Match(record):
		e = parseConsole(record)
	default:
		e = parseKlog(string(record))
	}
	e.err = cmp.Or(e.values["err"], e.values["error"])
	e.failed = e.failed || e.err != "" || capi.TellsOfPanic(e.message)
	return e
}

func parseJSON(record []byte) entry {
	var fields providers.Fields
	_ = json.Unmarshal(record, &fields) // A line that was cut has no fields.
	e := entry{message: cmp.Or(fields.Text("msg"), fields.Text("message")), values: map[string]string{}}
	e.failed = strings.EqualFold(fields.Text("level"), "error")
	for key := range fields {
		e.values[key] = fields.Text(key)
		if object := fields.Object(key); object != nil {
			e.values[key] = strings.TrimPrefix(object.Text("namespace")+"/"+object.Text("name"), "/")
		}
	}
	return e
}

// parseKlog reads: E1226 12:00:00.000000 1 file.go:1] "message" key="value" key=<...>
func parseKlog(record string) entry {
	_, rest, _ := strings.Cut(record, "] ")
	e := entry{failed: strings.HasPrefix(record, "E"), values: map[string]string{}}
	e.message, rest = cutValue(rest)
	for {
		key, after, found := strings.Cut(rest, "=")
		if !found {
			return e
		}
		key = strings.Trim(key, `" `)
		var value string
		value, rest = cutValue(after)
		if _, repeated := e.values[key]; !repeated {
			e.values[key] = value
		}
	}
}

func cutValue(s string) (value, rest string) {
	if quoted, err := strconv.QuotedPrefix(s); err == nil {
		value, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
		return value, s[len(quoted):]
	}
	if lines, ok := strings.CutPrefix(s, "<\n"); ok {
		value, rest, _ = strings.Cut(lines, "\n >")
		return strings.Join(strings.Fields(value), " "), rest
	}
	value, rest, _ = strings.Cut(s, " ")
	return strings.TrimSpace(value), rest
}
