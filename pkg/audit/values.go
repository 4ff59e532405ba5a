package audit

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// value is a JSON object, or a quoted string that holds quotes, within text of any kind.
type value struct{ start, end int }

// rereads is how many times over a text may be read in the search for what is whole inside broken values.
const rereads = 8

// values finds the values in one text, from left to right.
type values struct {
	text []byte
	at   int
	// wasted counts the bytes of what turned out to be no value.
	wasted  int
	decoder *decoder
}

// next returns the next value that starts before the limit.
func (v *values) next(limit int) (value, bool) {
	for v.at < limit {
		start := v.at
		length, isWhole := v.measure(start)
		if isWhole {
			v.at += length
			return value{start, v.at}, true
		}
		v.wasted += length
		if v.wasted <= rereads*len(v.text) {
			v.at++
		} else {
			v.at += max(1, length)
		}
	}
	return value{}, false
}

// measure returns the length of the value at that place, or else how far it had to read to know that there is none.
func (v *values) measure(at int) (length int, isWhole bool) {
	rest := v.text[at:]
	switch {
	case rest[0] == '{' && startsObject(rest):
		tokens := v.decoder.of(rest)
		_, err := tokens.ReadValue()
		if syntax, broken := errors.AsType[*jsontext.SyntacticError](err); broken {
			return int(syntax.ByteOffset), false
		}
		return int(tokens.InputOffset()), err == nil
	case rest[0] == '"' && (at == 0 || v.text[at-1] != '\\'):
		return measureString(rest)
	}
	return 0, false
}

func startsObject(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(text[1:], " \t\r\n"), []byte(`"`))
}

// measureString is measure for a string. It takes the escapes of Go and logfmt too. A string with no quote in it holds no record,
// and may be the space between two stray quotes.
func measureString(text []byte) (length int, isWhole bool) {
	hasQuote := false
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i + 1, hasQuote
		case '\n':
			return i, false
		case '\\':
			i++
			hasQuote = hasQuote || i < len(text) && text[i] == '"'
		}
	}
	return len(text), false
}

// keyBefore matches the key of a string, in JSON and in logfmt.
var keyBefore = regexp.MustCompile(`(\w+)"?\s*[:=]\s*$`)

// keyOf returns the key under which a string stands, if any.
func keyOf(text []byte, of value) string {
	const longest = 40
	if match := keyBefore.FindSubmatch(text[max(0, of.start-longest):of.start]); match != nil {
		return string(match[1])
	}
	return ""
}

// decoder is a JSON decoder that is kept from one value to the next, as a new one costs more than a line does.
type decoder struct{ tokens jsontext.Decoder }

func (d *decoder) of(text []byte) *jsontext.Decoder {
	d.tokens.Reset(bytes.NewBuffer(text), lenient)
	return &d.tokens
}
