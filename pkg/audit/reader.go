package audit

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxHeld fits the longest record, a note that fills the 256 KiB of annotations with every byte escaped, and its wrapping.
const maxHeld = 4 << 20

// Reader streams the records out of a log, wherever a log tool has put them: after any prefix, inside other JSON at any
// depth, in a string, in a table, or in parts. It accepts gzip, UTF-8 and UTF-16, and any line ending.
type Reader struct {
	in     io.Reader
	source source
	finder *finder
	err    error
}

// source hands the finder some more of the log, or returns io.EOF.
type source interface{ next(*finder) error }

// NewReader returns a Reader whose memory does not grow with the log.
func NewReader(in io.Reader) *Reader { return &Reader{in: in, finder: &finder{}} }

// Read returns the next record, or io.EOF.
func (r *Reader) Read() (Record, error) {
	if r.source == nil && r.err == nil {
		r.source, r.err = open(r.in)
	}
	for len(r.finder.found) == 0 {
		if r.err != nil {
			return Record{}, r.err
		}
		if r.err = r.source.next(r.finder); r.err != nil {
			r.finder.finish()
		}
	}
	record := r.finder.found[0]
	r.finder.found = r.finder.found[1:]
	return record, nil
}

// Unreadable counts the lines so far that may have been records, but were cut, damaged or too long.
func (r *Reader) Unreadable() int { return r.finder.unreadable }

func open(in io.Reader) (source, error) {
	buffered := bufio.NewReaderSize(in, 64<<10)
	head, err := buffered.Peek(2)
	if bytes.Equal(head, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		buffered = bufio.NewReaderSize(unzipped, 64<<10)
		if head, err = buffered.Peek(2); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	// Logs start with ASCII, so a zero byte betrays UTF-16 that has no byte order mark.
	var text io.Reader = buffered
	switch {
	case len(head) < 2 || head[0] == head[1]:
	case head[1] == 0, head[0] == 0xff && head[1] == 0xfe:
		text = transform.NewReader(buffered, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder())
	case head[0] == 0, head[0] == 0xfe && head[1] == 0xff:
		text = transform.NewReader(buffered, unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder())
	}
	return newLines(text), nil
}
