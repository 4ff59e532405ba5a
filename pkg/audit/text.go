package audit

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode returns a log as UTF-8.
func decode(in io.Reader) (io.Reader, error) {
	log, head, err := peek(in)
	if bytes.Equal(head, []byte{0x1f, 0x8b}) {
		var unzipped io.Reader
		if unzipped, err = gzip.NewReader(log); err == nil {
			log, head, err = peek(unzipped)
		}
	}
	if err != nil {
		return nil, err
	}
	return transform.NewReader(log, unicode.BOMOverride(unmarked(head))), nil
}

// peek returns the first two bytes. A log that has fewer is at its end.
func peek(in io.Reader) (log io.Reader, head []byte, err error) {
	buffered := bufio.NewReaderSize(in, 64<<10)
	head, err = buffered.Peek(2)
	return buffered, head, err
}

// unmarked decodes a log that has no byte order mark. Logs start with ASCII, so one zero byte betrays UTF-16.
func unmarked(head []byte) transform.Transformer {
	switch {
	case head[0] != 0 && head[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case head[0] == 0 && head[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}
