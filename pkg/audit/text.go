package audit

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var gzipMagic = []byte{0x1f, 0x8b}

// decode returns a log as UTF-8. UTF-16 is known by its byte order mark.
func decode(in io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(in, 64<<10)
	head, err := buffered.Peek(len(gzipMagic))
	var log io.Reader = buffered
	if bytes.Equal(head, gzipMagic) {
		log, err = gzip.NewReader(buffered)
	}
	if err != nil {
		return nil, err
	}
	return transform.NewReader(log, unicode.BOMOverride(transform.Nop)), nil
}
