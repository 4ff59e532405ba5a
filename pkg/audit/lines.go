package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"slices"
)

// line is a line without its ending, or a piece of a line that is too long to hold. Its text lasts until the next is read.
type line struct {
	text []byte
	// goesOn says that the next piece is of the same line.
	goesOn bool
}

// lines cuts a text into lines.
type lines struct {
	scanner *bufio.Scanner
	// count is the number of lines so far that were not blank.
	count int
	// goesOn says that the piece which was scanned last did not end its line.
	goesOn bool
	// afterCR says that the last line ended in a carriage return, so that a line feed now is part of that ending.
	afterCR bool
	// searched is how much of the next line is known to have no ending.
	searched int
	// parts is the start of a line that the container runtime has split.
	parts []byte
}

func newLines(text io.Reader) *lines {
	l := &lines{scanner: bufio.NewScanner(text)}
	l.scanner.Buffer(make([]byte, 64<<10), maxHeld)
	l.scanner.Split(l.split)
	return l
}

// split is like bufio.ScanLines, except that a bare CR ends a line too, and no line is too long.
func (l *lines) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	start := 0
	if l.afterCR && bytes.HasPrefix(data, []byte("\n")) {
		start = 1
	}
	from := max(start, l.searched)
	end := from + lengthOfLine(data[from:])
	hasEnding := end < len(data)
	if !hasEnding && (start == end || !atEOF && len(data) < maxHeld) {
		l.searched = end
		return 0, nil, nil
	}
	l.searched = 0
	l.goesOn = !hasEnding && !atEOF
	l.afterCR = hasEnding && data[end] == '\r'
	return min(end+1, len(data)), data[start:end], nil
}

// lengthOfLine finds the first line ending. It looks at a little at a time, so that a log with only one of the two endings is not
// searched to its end for the other.
func lengthOfLine(data []byte) (length int) {
	for chunk := range slices.Chunk(data, 512) {
		before, _, hasLF := bytes.Cut(chunk, []byte("\n"))
		before, _, hasCR := bytes.Cut(before, []byte("\r"))
		length += len(before)
		if hasLF || hasCR {
			break
		}
	}
	return length
}

// next returns the next line, or io.EOF.
func (l *lines) next() (line, error) {
	for {
		begins := !l.goesOn
		if !l.scanner.Scan() {
			break
		}
		next := line{l.scanner.Bytes(), l.goesOn}
		if len(next.text) > 0 {
			l.count++
		}
		content, partial, isCRI := cutCRI(next.text)
		if !begins || !isCRI || !partial && l.parts == nil {
			return next, nil
		}
		l.parts = append(l.parts, content...)
		if !partial || len(l.parts) >= maxHeld {
			return l.takeParts(next.goesOn), nil
		}
	}
	if len(l.parts) > 0 {
		return l.takeParts(false), nil
	}
	return line{}, cmp.Or(l.scanner.Err(), io.EOF)
}

func (l *lines) takeParts(goesOn bool) line {
	joined := line{l.parts, goesOn}
	l.parts = nil
	return joined
}

// maxCRIPrefix leaves room for a file's name before the time, as grep prints it.
const maxCRIPrefix = 300

// cutCRI reads "TIME stdout P TEXT", which is a part of a line, and the same with F, which is the last part. Lines of
// standard error may come between the parts.
func cutCRI(text []byte) (content []byte, partial, ok bool) {
	const stream = " stdout "
	at := bytes.Index(text[:min(len(text), maxCRIPrefix)], []byte(stream))
	if at < 0 || bytes.IndexByte(text[:at], '"') >= 0 {
		return nil, false, false
	}
	tag, content, _ := bytes.Cut(text[at+len(stream):], []byte(" "))
	return content, string(tag) == "P", string(tag) == "P" || string(tag) == "F"
}
