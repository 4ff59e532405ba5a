package audit

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxWraps is how many strings deep a record may be.
const maxWraps = 8

// candidate is a JSON object whose start has been read, and that may turn out to be a record.
type candidate struct {
	start                        int
	logger, decision, requestUID bool
	// holdsRecord says that the object has a record within it, and so is at most a copy of that.
	holdsRecord bool
}

func (c candidate) isRecord() bool { return c.logger || c.decision && c.requestUID }

// object goes through a JSON object, which is known to be whole, for records and for strings that hold one.
func (s *search) object(text []byte) {
	s.yield.work += len(text)
	if s.takeAsWritten(text) {
		return
	}
	var open []candidate
	var key []byte
	for tokens := s.decoder.of(text); ; {
		kind := tokens.PeekKind()
		if kind == '"' {
			quoted, _ := tokens.ReadValue()
			if isKey(tokens) {
				key = quoted[1 : len(quoted)-1]
			}
			s.seeString(&open[len(open)-1], key, quoted, isKey(tokens))
			continue
		}
		if _, err := tokens.ReadToken(); err != nil {
			return
		}
		end := int(tokens.InputOffset())
		switch kind {
		case '{':
			open = append(open, candidate{start: end - 1})
		case '}':
			open = s.closeObject(open, text[:end])
		}
	}
}

// takeAsWritten takes an object that is a record and nothing else, as most are. That spares a walk through it.
func (s *search) takeAsWritten(object []byte) (isTaken bool) {
	if !bytes.HasPrefix(object, []byte(firstKey+`"`)) || bytes.Count(object, []byte("{")) > 1 || s.split.isOpen() {
		return false
	}
	s.record(object)
	return true
}

// isKey reports whether the string that was just read is a key of an object.
func isKey(tokens *jsontext.Decoder) bool {
	within, read := tokens.StackIndex(tokens.StackDepth())
	return within == '{' && read%2 == 1
}

func (s *search) seeString(within *candidate, key, quoted []byte, isKey bool) {
	switch {
	case isKey:
		within.decision = within.decision || string(key) == "decision"
		within.requestUID = within.requestUID || string(key) == "requestUID"
	case string(key) == "logger" && string(quoted) == `"`+loggerName+`"`:
		within.logger = true
	case mayHoldRecord(quoted) || s.split.isOpen():
		s.quoted(string(key), quoted)
	}
}

// closeObject takes the last of the open objects, which ends with the text, and returns the others.
func (s *search) closeObject(open []candidate, text []byte) []candidate {
	closed, rest := open[len(open)-1], open[:len(open)-1]
	if closed.isRecord() && !closed.holdsRecord {
		s.yield.work += len(text) - closed.start
		s.record(text[closed.start:])
	}
	if len(rest) > 0 && (closed.isRecord() || closed.holdsRecord) {
		rest[len(rest)-1].holdsRecord = true
	}
	return rest
}

func (s *search) record(object []byte) {
	record, err := parse(object)
	if err == nil {
		s.add(record)
	} else if !errors.Is(err, errOtherLine) {
		s.damaged = true
		s.yield.fault = cmp.Or(s.yield.fault, err)
	}
}

func (s *search) quoted(key string, quoted []byte) {
	var text string
	if json.Unmarshal(quoted, &text, lenient) != nil { // Go and logfmt have other escapes than JSON.
		text, _ = strconv.Unquote(string(quoted))
	}
	if text == "" && !isUsersText(key) {
		s.countMarks(quoted)
	}
	s.unwrap(key, []byte(text))
}

// isUsersText reports whether a field is one in which someone could forge a record.
func isUsersText(key string) bool {
	return slices.Contains([]string{"note", "user", "fieldmanager", "name", "providerids"}, strings.ToLower(key))
}

// splitRecord is a record that a log shipper has cut into strings, each under the same key of an entry of its own.
type splitRecord struct {
	key  string
	text []byte
}

func (r splitRecord) isOpen() bool { return r.text != nil }

// unwrap searches the text of a string or a cell. The parts of a split record are searched once, when the last has come.
func (s *search) unwrap(key string, text []byte) {
	if isUsersText(key) {
		return
	}
	if s.split.isOpen() && key == s.split.key && !bytes.HasPrefix(text, []byte(firstKey)) {
		s.split.text = append(s.split.text, text...)
		if bytes.HasSuffix(text, []byte("\n")) || len(s.split.text) >= maxHeld {
			s.endSplit()
		}
		return
	}
	if !mayHoldRecord(text) {
		return
	}
	s.endSplit()
	inner := s.within(text)
	for _, record := range inner.records {
		s.add(record)
	}
	switch {
	case inner.unreadable == 0:
	case len(inner.records) > 0:
		s.yield.unreadable += inner.unreadable
	case bytes.HasSuffix(text, []byte("\n")):
		s.damaged = true
	default:
		s.split = splitRecord{key, text}
	}
}

// endSplit searches the parts of a split record that have come. They belong to earlier items, so they are not taken for copies of
// the current item's records.
func (s *search) endSplit() {
	if !s.split.isOpen() {
		return
	}
	inner := s.within(s.split.text)
	s.split = splitRecord{}
	s.yield.records = append(s.yield.records, inner.records...)
	s.yield.unreadable += inner.unreadable
}

func (s *search) within(text []byte) yield {
	if s.wraps == maxWraps {
		return yield{unreadable: 1}
	}
	inner := search{yield: &yield{}, wraps: s.wraps + 1}
	inner.entry(undouble(text))
	inner.finish()
	s.yield.work += inner.yield.work
	return *inner.yield
}
