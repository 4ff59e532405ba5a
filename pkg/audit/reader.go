package audit

import "io"

// maxHeld fits the longest record, a note that fills the 256 KiB of annotations with every byte escaped, and its wrapping.
const maxHeld = 4 << 20

// Reader streams the records out of a log, wherever a log tool has put them: after any prefix, inside other JSON at any
// depth, in a string, in a table, or in parts. It accepts gzip, UTF-8, UTF-16 with a byte order mark, and any line ending.
//
// It works in stages, each in a file of its own:
//
//	text.go     bytes to text
//	lines.go    text to lines, joined again where the container runtime has split one
//	rows.go     lines to rows, and table.go a row to an object, if the log has a column for each field
//	entries.go  otherwise lines to entries: a line, or an indented block
//	values.go   an entry to the JSON objects and strings in it
//	search.go   each of those to unwrap.go, and what is left over to the count of what could not be read
//	unwrap.go   a value to the objects in it that have a record's keys, through any strings
//	parse.go    such an object to a Record
type Reader struct {
	in  io.Reader
	err error

	lines   *lines
	table   *table // nil unless a header has been seen
	entries *entries
	yield   *yield
}

// yield is what the stages have made of the log so far.
type yield struct {
	records    []Record
	unreadable int
	fault      error
	// work counts the bytes that were looked at, so that a test can hold it to the size of the log.
	work int
}

// NewReader returns a Reader whose memory does not grow with the log.
func NewReader(in io.Reader) *Reader { return &Reader{in: in, yield: &yield{}} }

// Read returns the next record, or io.EOF.
func (r *Reader) Read() (Record, error) {
	for len(r.yield.records) == 0 {
		if r.err != nil {
			return Record{}, r.err
		}
		r.err = r.advance()
	}
	record := r.yield.records[0]
	r.yield.records = r.yield.records[1:]
	return record, nil
}

// Unreadable counts the lines so far that may have been records, but were cut, damaged or too long.
func (r *Reader) Unreadable() int { return r.yield.unreadable }

// Fault says what was wrong with the first object that had a record's keys, and was none. It is nil if there has been no such object.
func (r *Reader) Fault() error { return r.yield.fault }

// maxTitle is how many lines may stand above the header of a table.
const maxTitle = 10

// advance takes one line through the stages.
func (r *Reader) advance() error {
	if r.lines == nil {
		text, err := decode(r.in)
		if err != nil {
			return err
		}
		r.lines = newLines(text)
		r.entries = &entries{search: &search{yield: r.yield}}
	}
	next, err := r.lines.next()
	if err != nil {
		r.entries.flush()
		r.entries.search.finish()
		return err
	}
	if r.table == nil && r.lines.count <= maxTitle && !r.entries.isOpen() {
		r.table = newTable(next.text, r.lines, r.entries.search)
	}
	if r.table != nil {
		r.table.add(next)
	} else {
		r.entries.add(next)
	}
	return nil
}
