package audit

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

// row is a row of a table. It is broken if it has a quote that is never closed, so that its cells cannot be told apart.
type row struct {
	cells  []string
	broken bool
}

// rows cuts a table into rows. It hands encoding/csv one line at a time, and so knows which lines a broken row has swallowed.
type rows struct {
	comma rune
	more  *lines
	yield *yield
	// taken are the lines of the row that is being read, size is their length, and unread what encoding/csv has yet to get.
	taken  [][]byte
	size   int
	unread []byte
}

// from returns the row that starts with the line, and any that had to be read to find that it is broken.
func (r *rows) from(first line) (all []row) {
	for text := first.text; len(bytes.TrimSpace(text)) > 0; {
		r.taken, r.size = nil, 0
		r.take(text)
		cells, err := r.reader(r).Read()
		if err == nil {
			return append(all, row{cells: trimmed(cells)})
		}
		if len(r.taken) == 1 {
			return append(all, r.alone(r.taken[0], err))
		}
		// The last line has the quote that showed the fault, and may well start a row that is whole.
		last := len(r.taken) - 1
		all = append(all, r.alone(r.taken[0], csv.ErrQuote))
		for _, swallowed := range r.taken[1:last] {
			all = append(all, r.alone(swallowed, nil))
		}
		text = r.taken[last]
	}
	return all
}

// perLine is about what it takes to hold a line, beside its text.
const perLine = 64

func (r *rows) take(text []byte) {
	r.taken = append(r.taken, bytes.Clone(text))
	r.unread = append(slices.Clone(text), '\n')
	r.size += len(r.unread) + perLine
	r.yield.work += len(r.unread)
}

// Read implements io.Reader, for encoding/csv.
func (r *rows) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if r.size > maxHeld {
			return 0, io.EOF
		}
		next, err := r.more.next()
		if err != nil {
			return 0, io.EOF // The next call of next has the error again.
		}
		r.take(next.text)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *rows) reader(text io.Reader) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = r.comma
	return reader
}

// alone reads a line as a row of its own. A quote within a bare cell is no fault: many tools write them so.
func (r *rows) alone(text []byte, err error) row {
	isUnclosed := errors.Is(err, csv.ErrQuote) && bytes.Count(text, []byte(`"`))%2 == 1
	return row{cells: r.lazily(text), broken: isUnclosed}
}

func (r *rows) lazily(text []byte) []string {
	reader := r.reader(bytes.NewReader(text))
	reader.LazyQuotes = true
	cells, _ := reader.Read() // With lazy quotes, only an empty row fails.
	return trimmed(cells)
}

func trimmed(cells []string) []string {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}
