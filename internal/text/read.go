package text

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns text as UTF-8, whatever its byte order mark says. It fails past the limit, so that an endless input ends.
func Read(r io.Reader, limit int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if err == nil && len(content) > limit {
		return nil, ErrTooLong
	}
	return content, err
}

// ErrTooLong says that Read has met its limit.
var ErrTooLong = errors.New("there is too much to read")

// ReadFile is Read for a file, with a limit in MiB.
func ReadFile(path string, mebibytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := Read(file, mebibytes<<20)
	if errors.Is(err, ErrTooLong) {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, mebibytes)
	}
	return content, err
}
