package audit

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// entries groups lines. An entry is one line, or a block of indented JSON. Any other line starts afresh, so that one which
// was cut spoils no other.
type entries struct {
	search *search
	// held is the block, or the long line, that has not ended yet.
	held []byte
	// last is the last character of held's last line, and midLine says that this line goes on.
	last    byte
	midLine bool
}

func (e *entries) isOpen() bool { return len(e.held) > 0 }

func (e *entries) add(next line) {
	text := undouble(next.text)
	trimmed := bytes.TrimSpace(text)
	if len(trimmed) == 0 && !e.midLine {
		return
	}
	if !e.midLine && !e.continuesWith(text[0]) {
		e.flush()
		if !next.goesOn && !leavesOpen(trimmed[len(trimmed)-1]) {
			e.search.entry(text)
			return
		}
	}
	if len(trimmed) > 0 {
		e.last = trimmed[len(trimmed)-1]
	}
	e.midLine = next.goesOn
	e.held = append(e.held, text...)
	if !next.goesOn {
		e.held = append(e.held, '\n')
	}
	if len(e.held) >= 2*maxHeld { // Any value that starts in the first half, and is not too long, is whole.
		searched := e.search.text(e.held, len(e.held)-maxHeld)
		e.held = append(e.held[:0], e.held[searched:]...)
	}
}

// leavesOpen reports whether JSON that ends in this character must go on.
func leavesOpen(last byte) bool { return last == '{' || last == '[' || last == ',' }

func (e *entries) continuesWith(first byte) bool {
	switch first {
	case ' ', '\t', '}', ']':
		return e.isOpen()
	case '"':
		return e.isOpen() && leavesOpen(e.last)
	}
	return false
}

func (e *entries) flush() {
	if e.isOpen() {
		e.search.entry(e.held)
	}
	e.held = e.held[:0]
}

// hasDoubled finds two quotes where JSON never has them, and a table's cell has them for one. It sees every line, and as a regular
// expression it took a fifth of the reader's time.
func hasDoubled(text []byte) bool {
	var twoBack, oneBack byte
	for _, c := range text {
		if twoBack == '"' && oneBack == '"' && followsDoubled(c) {
			return true
		}
		twoBack, oneBack = oneBack, c
	}
	return false
}

func followsDoubled(c byte) bool {
	isWord := c < utf8.RuneSelf && (unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)))
	return isWord || strings.IndexByte(`_"\@`, c) >= 0
}

// undouble undoes the quoting of a table's cells. It needs to know neither the separator nor where a cell ends, so a quote that is
// never closed does no harm.
func undouble(text []byte) []byte {
	if !hasDoubled(text) {
		return text
	}
	if hasPlainRecord := bytes.Contains(text, []byte(`"requestUID":`)); hasPlainRecord {
		return text
	}
	return bytes.ReplaceAll(text, []byte(`""`), []byte(`"`))
}
