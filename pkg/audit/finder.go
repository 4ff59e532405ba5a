package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxWraps is how many strings deep a record may be, and maxNesting how many objects.
	maxWraps, maxNesting = 8, 1000
	// copies is how many of a line's records are remembered, to know a copy by.
	copies = 8
)

// finder picks the records out of text that need not be JSON. It only matches braces and quotes, from the outside in, and
// leaves each object that has a record's keys to the JSON decoder.
type finder struct {
	found      []Record
	unreadable int

	wraps int
	// text is what may still be needed, and at is how far it has been scanned.
	text []byte
	at   int
	// open are the objects that have not been closed.
	open []object
	// key is the last one seen, if it may still get its value.
	key     string
	midLine bool

	// These are about the current entry: a line, an indented object, or an item of an array.
	recent  []Record
	damaged bool
	// tail says that a key from a record's end was seen, and broken that the braces or quotes do not match.
	tail, broken bool

	// fragment is the start of a record, from a string under fragmentKey. A shipper has split it.
	fragment    []byte
	fragmentKey string
}

type object struct {
	// start is negative if the object is too long to hold.
	start                        int
	logger, decision, requestUID bool
}

func (o object) isRecord() bool { return o.logger || o.decision && o.requestUID }

func mayHoldRecord(text []byte) bool {
	return bytes.Contains(text, []byte("requestUID")) || bytes.Contains(text, []byte("logger"))
}

// feed takes the next piece of a line.
func (f *finder) feed(piece []byte, ends bool) {
	if !f.midLine {
		if len(piece) == 0 {
			return
		}
		// An indented object goes on. Anything else starts afresh, so that a cut line spoils no other.
		if f.at == len(f.text) && (len(f.open) == 0 || bytes.IndexByte([]byte(" \t\"}]"), piece[0]) < 0) {
			f.endEntry()
			f.text, f.at = f.text[:0], 0
			if ends && f.fragment == nil && f.skips(piece) {
				return
			}
		}
	}
	if f.text, f.midLine = append(f.text, piece...), !ends; ends {
		f.text = append(f.text, '\n')
	}
	f.tail = f.tail || bytes.Contains(piece, []byte("requestUID"))
	f.scan()
	f.trim()
}

// skips is the fast path, for a whole line that holds no part of a record.
func (f *finder) skips(line []byte) bool {
	if line = bytes.TrimSpace(line); len(line) == 0 || bytes.IndexByte([]byte("{[,"), line[len(line)-1]) >= 0 {
		return len(line) == 0
	}
	if len(line) > 1 && bytes.HasPrefix([]byte(`{"logger":"`+loggerName), line) {
		f.unreadable++
		return true
	}
	return !bytes.Contains(line, []byte("requestUID")) && (!bytes.Contains(line, []byte(loggerName)) || !bytes.Contains(line, []byte("logger")))
}

func (f *finder) scan() {
	for ; f.at < len(f.text); f.at++ {
		switch f.text[f.at] {
		case '{':
			if len(f.open) == maxNesting {
				f.open = slices.Delete(f.open, 0, maxNesting/2)
			}
			f.open, f.key = append(f.open, object{start: f.at}), ""
		case '}':
			f.close()
		case '"':
			if !f.quoted() {
				return
			}
		case ',':
			if f.key = ""; len(f.open) == 0 && f.at > 0 && f.text[f.at-1] == '}' {
				f.endEntry()
			}
		}
	}
}

func (f *finder) close() {
	if len(f.open) == 0 {
		f.broken = true
		return
	}
	o := f.open[len(f.open)-1]
	if f.open = f.open[:len(f.open)-1]; !o.isRecord() {
		return
	}
	if o.start < 0 {
		f.damaged = true
	} else if record, err := parse(f.text[o.start : f.at+1]); err == nil {
		f.add(record)
	} else if !errors.Is(err, errOtherLine) {
		f.damaged = true
	}
}

// cell matches the start of a quoted cell of a table, in which a quote is doubled.
var cell = regexp.MustCompile(`^"[^"]*[^"\\]""`)

// quoted steps over a string. It reports false if the rest of that is yet to come.
func (f *finder) quoted() bool {
	rest := f.text[f.at:]
	end, isCell := endOfString(rest), false
	switch {
	case end < 0 || end == len(rest)-1 && f.midLine:
		return false
	case rest[end] == '\n' && len(bytes.Trim(rest[1:end], "[{ \t")) == 0 && end > 1 && len(rest) < end+32 && bytes.Count(rest[:min(len(rest), end+32)], []byte(`"`)) == 1:
		return false // An indented object in a cell starts like this.
	case (rest[end] == '\n' || rest[end+1] == '"') && cell.Match(rest[:min(len(rest), end+32)]):
		if end, isCell = endOfCell(rest), true; end < 0 {
			return false
		}
	case rest[end] == '\n':
		// It was cut, and may have swallowed the start of a record.
		f.broken = true
		f.damaged = f.damaged || bytes.Contains(rest[:end], []byte(`logger\`)) && bytes.Contains(rest[:end], []byte(loggerName))
		f.at += end
		return true
	}
	content, next := rest[1:end], rest[end+1]
	if trimmed := bytes.TrimRight(content, " "); bytes.HasSuffix(trimmed, []byte("{")) && 'a' <= next && next <= 'z' {
		// We are out of step, after a cut or a stray quote. This quote opens an object's first key.
		f.at += len(trimmed) - 1
		return true
	}
	f.at += end
	switch {
	case isCell:
		f.descend(bytes.ReplaceAll(content, []byte(`""`), []byte(`"`)))
	case next == ':' || bytes.HasPrefix(rest[end+1:], []byte(" :")):
		f.seeKey(content)
	default:
		f.seeValue(rest[:end+1])
	}
	return true
}

// endOfString returns the index of the closing quote, or else of the end of the line, or else -1.
func endOfString(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"', '\n':
			return i
		case '\\':
			if i+1 < len(text) && text[i+1] != '\n' {
				i++
			}
		}
	}
	return -1
}

func endOfCell(text []byte) int {
	for i := 1; i+1 < len(text); i++ {
		if text[i] == '"' {
			if i++; text[i] != '"' {
				return i - 1
			}
		}
	}
	return -1
}

func (f *finder) seeKey(key []byte) {
	f.key = string(key[:min(len(key), 64)])
	if len(f.open) > 0 {
		o := &f.open[len(f.open)-1]
		o.decision, o.requestUID = o.decision || f.key == "decision", o.requestUID || f.key == "requestUID"
	}
}

func (f *finder) seeValue(quoted []byte) {
	switch {
	case f.key == "logger" && string(quoted) == `"`+loggerName+`"` && len(f.open) > 0:
		f.open[len(f.open)-1].logger = true
	case f.key == "note", f.key == "user", strings.EqualFold(f.key, "fieldManager"), f.key == "name":
		// These are users' own text, in which one could forge a record.
	case mayHoldRecord(quoted) || f.fragment != nil && f.key == f.fragmentKey:
		var text string
		if json.Unmarshal(quoted, &text) != nil { // Go and logfmt have other escapes than JSON.
			text, _ = strconv.Unquote(string(quoted))
		}
		f.descend([]byte(text))
	}
}

// descend looks in the text of a string.
func (f *finder) descend(text []byte) {
	if f.wraps == maxWraps {
		f.damaged = true
		return
	}
	if f.fragment != nil && f.key == f.fragmentKey && !bytes.HasPrefix(text, []byte(`{"logger"`)) && len(f.fragment) < maxHeld {
		text = append(f.fragment, text...)
	} else if f.fragment != nil {
		f.unreadable++
	}
	inner := finder{wraps: f.wraps + 1}
	for line := range bytes.Lines(text) {
		inner.feed(bytes.TrimRight(line, "\r\n"), true)
	}
	cut := slices.ContainsFunc(inner.open, object.isRecord) && !bytes.HasSuffix(text, []byte("\n"))
	inner.finish()
	if f.fragment = nil; cut && len(inner.found) == 0 {
		f.fragment, f.fragmentKey = text, f.key
		return
	}
	for _, record := range inner.found {
		f.add(record)
	}
	f.damaged = f.damaged || inner.unreadable > 0
}

func (f *finder) add(r Record) {
	if slices.ContainsFunc(f.recent, r.isCopyOf) {
		return
	}
	f.found, f.recent = append(f.found, r), append(f.recent[max(0, len(f.recent)-copies):], r)
}

// trim lets go of the text that is no longer needed, or is too long to hold.
func (f *finder) trim() {
	if len(f.text)-f.at > maxHeld { // A string with no end.
		f.damaged = f.damaged || mayHoldRecord(f.text[f.at:])
		f.at++
		f.scan()
	}
	keep := f.at
	for i, o := range slices.Backward(f.open) {
		if o.start >= 0 && f.at-o.start <= maxHeld/2 {
			keep = o.start
		} else {
			f.open[i].start = -1
		}
	}
	if keep < piece {
		return
	}
	f.text, f.at = f.text[:copy(f.text, f.text[keep:])], f.at-keep
	for i := range f.open {
		f.open[i].start = max(-1, f.open[i].start-keep)
	}
}

func (f *finder) endEntry() {
	if slices.ContainsFunc(f.open, object.isRecord) || len(f.recent) == 0 && (f.damaged || f.tail && f.broken) {
		f.unreadable++
	}
	f.open, f.recent, f.key = f.open[:0], f.recent[:0], ""
	f.damaged, f.tail, f.broken = false, false, false
}

// finish is for the end of the log.
func (f *finder) finish() {
	if f.midLine {
		f.feed(nil, true)
	}
	// What waits for the end of a cell gets none.
	for tries := 0; f.at < len(f.text) && tries < 100; tries++ {
		f.damaged = f.damaged || mayHoldRecord(f.text[f.at:])
		f.at++
		f.scan()
	}
	if f.endEntry(); f.fragment != nil {
		f.fragment = nil
		f.unreadable++
	}
}
