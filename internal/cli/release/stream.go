package release

import (
	"io"
	"strings"

	"github.com/topology-guard/topology-guard/internal/cli/output"
)

// reportStream writes a Report as JSON, an item at a time. A streaming encoder will not do: it holds its output back until
// the document ends, and each item must be out before the write that it announces.
type reportStream struct{ isOpen bool }

const (
	reportOpening = "{\n  \"leftBehind\": ["
	itemIndent    = "\n    "
)

// add writes one item of leftBehind.
func (s *reportStream) add(out io.Writer, item LeftBehind) error {
	var encoded strings.Builder
	if err := output.PrintJSON(&encoded, item, ""); err != nil {
		return err
	}
	before := ","
	if !s.isOpen {
		before = reportOpening
	}
	s.isOpen = true
	_, err := io.WriteString(out, before+itemIndent+strings.TrimSpace(encoded.String()))
	return err
}

// finish closes leftBehind, and writes the summary's fields as the rest of the same object.
func (s *reportStream) finish(out io.Writer, summary Summary) error {
	var encoded strings.Builder
	if err := output.PrintJSON(&encoded, summary, "  "); err != nil {
		return err
	}
	endOfList := "\n  ],"
	if !s.isOpen {
		endOfList = reportOpening + "],"
	}
	fieldsAndClosingBrace := strings.TrimPrefix(encoded.String(), "{")
	_, err := io.WriteString(out, endOfList+fieldsAndClosingBrace)
	return err
}
