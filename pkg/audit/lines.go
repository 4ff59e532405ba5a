package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
)

// piece is how much of a long line is handed over at once.
const piece = 256 << 10

// lines cuts a log into lines, and joins those that the container runtime has split.
type lines struct {
	*bufio.Scanner
	// ends says that the last piece ended its line, and begins that it began one.
	ends, begins bool
	parts        []byte
	count        int
	table        *table
}

func newLines(text io.Reader) *lines {
	l := &lines{Scanner: bufio.NewScanner(text), ends: true}
	l.Buffer(make([]byte, 64<<10), 2*piece)
	l.Split(l.split)
	return l
}

func (l *lines) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	if cr := bytes.IndexByte(data[:end], '\r'); cr >= 0 {
		end = cr
	}
	if len(data) == 0 || end == len(data) && end < piece && !atEOF {
		return 0, nil, nil
	}
	l.begins, l.ends = l.ends, end < len(data) || atEOF
	return min(end+1, len(data)), data[:end], nil
}

// maxTitle is how many lines may stand above the header of a table.
const maxTitle = 10

func (l *lines) next(f *finder) error {
	if !l.Scan() {
		f.feed(l.parts, true)
		l.table.finish(f)
		return cmp.Or(l.Err(), io.EOF)
	}
	line := l.Bytes()
	if l.count++; l.table == nil && l.count <= maxTitle {
		l.table = newTable(line)
	}
	if l.table != nil {
		l.table.feed(f, line, l.ends)
		return nil
	}
	if l.begins {
		if content, partial, ok := cutCRI(line); ok && (partial || len(l.parts) > 0) {
			// Lines of standard error may come between the parts, so those are held back.
			if l.parts = append(l.parts, content...); partial && len(l.parts) < maxHeld {
				return nil
			}
			line, l.parts = l.parts, nil
		}
	}
	f.feed(line, l.ends)
	return nil
}

// cutCRI reads "TIME stdout P TEXT", which is a part of a line, and the same with F, which is the last part.
func cutCRI(line []byte) (content []byte, partial, ok bool) {
	const stream = " stdout "
	at := bytes.Index(line[:min(len(line), 300)], []byte(stream))
	if at < 0 || bytes.IndexByte(line[:at], '"') >= 0 {
		return nil, false, false
	}
	tag, content, _ := bytes.Cut(line[at+len(stream):], []byte(" "))
	return content, string(tag) == "P", string(tag) == "P" || string(tag) == "F"
}
