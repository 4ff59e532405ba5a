// Package output prints results for people and programs. No text from a cluster or a log can control the terminal.
package output

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/topology-guard/topology-guard/internal/text"
)

// Format is the value of --output.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	Name  Format = "name"
)

// Row is an item that can be shown in a table.
type Row interface{ Cells() []string }

// Items is the JSON of a table.
type Items[T any] struct {
	Items []T `json:"items"` // One for each row of the table.
}

// Print writes the items as a table with these columns, or as a JSON object with a list of "items".
func Print[T Row](w io.Writer, format Format, columns []string, items []T) error {
	if format == JSON {
		return PrintJSON(w, Items[T]{append([]T{}, items...)}, "  ")
	}
	table := &metav1.Table{}
	for _, column := range columns {
		table.ColumnDefinitions = append(table.ColumnDefinitions, metav1.TableColumnDefinition{Name: column})
	}
	for _, item := range items {
		var row metav1.TableRow
		for _, cell := range item.Cells() {
			row.Cells = append(row.Cells, text.Safe(cell))
		}
		table.Rows = append(table.Rows, row)
	}
	return printers.NewTablePrinter(printers.PrintOptions{}).PrintObj(table, w)
}

// PrintJSON writes one value, on one line if indent is empty.
func PrintJSON[T any](w io.Writer, value T, indent string) error {
	encoder := json.NewEncoder(text.JSONWriter{To: w})
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// PrintError writes a failure as one line.
func PrintError(w io.Writer, err error) {
	_, _ = fmt.Fprintln(w, "error:", text.Safe(strings.Join(strings.Fields(err.Error()), " ")))
}

// List prints a heading and a line for each item, or nothing if there are none.
func List(w io.Writer, heading string, items []string) error {
	if len(items) == 0 {
		return nil
	}
	page := []string{"\n" + heading + ":"}
	for _, item := range items {
		page = append(page, "  "+text.Safe(item))
	}
	_, err := fmt.Fprintln(w, strings.Join(page, "\n"))
	return err
}
