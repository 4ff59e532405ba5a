package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine holds the longest record: a note that fills the 256 KiB of annotations, with every byte escaped.
const maxLine = 2 << 20

// Reader streams the records out of a log. It accepts UTF-8 and UTF-16, any line ending, a prefix on each line, and
// other lines in between.
type Reader struct {
	lines      *bufio.Scanner
	skipping   bool // inside a line longer than maxLine
	unreadable int
}

// NewReader returns a Reader whose memory does not grow with the log.
func NewReader(in io.Reader) *Reader {
	r := &Reader{lines: bufio.NewScanner(toUTF8(in))}
	r.lines.Buffer(make([]byte, 64<<10), maxLine)
	r.lines.Split(r.split)
	return r
}

// Read returns the next record, or io.EOF.
func (r *Reader) Read() (Record, error) {
	for r.lines.Scan() {
		record, err := parse(r.lines.Bytes())
		switch {
		case err == nil:
			return record, nil
		case !errors.Is(err, errOtherLine):
			r.unreadable++
		}
	}
	if err := r.lines.Err(); err != nil {
		return Record{}, err
	}
	return Record{}, io.EOF
}

// Unreadable counts the lines so far that may have been records, but were cut, damaged or too long.
func (r *Reader) Unreadable() int { return r.unreadable }

var (
	errOtherLine = errors.New("not an audit line")
	errDamaged   = errors.New("damaged audit line")
)

func parse(line []byte) (Record, error) {
	start := bytes.IndexByte(line, '{')
	if start < 0 {
		if hasAuditField(line) {
			return Record{}, errDamaged
		}
		return Record{}, errOtherLine
	}
	text := bytes.TrimSpace(line[start:])
	var entry struct {
		Logger string `json:"logger"`
		Log    string `json:"log"` // how Docker and log shippers wrap a line
		Record
	}
	err := json.Unmarshal(text, &entry)
	switch {
	case err == nil && entry.Logger == loggerName && entry.Decision != "":
		return entry.Record, nil
	case entry.Logger == loggerName:
		return Record{}, errDamaged
	case entry.Log != "":
		return parse([]byte(entry.Log))
	case err == nil || json.Valid(text):
		return Record{}, errOtherLine
	case hasAuditField(line) || bytes.HasPrefix([]byte(`{"logger":"`+loggerName+`"`), text):
		return Record{}, errDamaged
	}
	return Record{}, errOtherLine
}

// hasAuditField recognises the head or the tail of a record.
func hasAuditField(line []byte) bool {
	return bytes.Contains(line, []byte(`"logger":"`+loggerName+`"`)) || bytes.Contains(line, []byte(`"requestUID":`))
}

func (r *Reader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end >= 0 && r.skipping:
		r.skipping = false
		return end + 1, data[:0], nil
	case end >= 0:
		return end + 1, data[:end], nil
	case r.skipping:
		return len(data), nil, nil
	case len(data) >= maxLine:
		r.skipping = true
		r.unreadable++
		return len(data), nil, nil
	case atEOF && len(data) > 0:
		return len(data), data, nil
	}
	return 0, nil, nil
}

func toUTF8(in io.Reader) io.Reader {
	buffered := bufio.NewReader(in)
	fallback := unicode.UTF8
	// Logs start with ASCII, so a zero byte betrays UTF-16 that has no byte order mark.
	switch head, _ := buffered.Peek(2); {
	case len(head) < 2 || head[0] == head[1]:
	case head[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case head[0] == 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return transform.NewReader(buffered, unicode.BOMOverride(fallback.NewDecoder()))
}
