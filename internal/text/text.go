// Package text makes other people's text fit to show: on one line, short, and unable to control a terminal or a shell.
package text

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Safe returns the text on one line, with what cannot be printed spelled out.
func Safe(text string) string {
	return Escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// Escape replaces each rune that cannot be printed with what spell returns for it.
func Escape(text string, spell func(rune) string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
}

// SafeJSON escapes what encoders let through and a terminal would act on: DEL, the C1 controls and direction overrides.
// The JSON means the same afterwards.
func SafeJSON(encoded string) string {
	return Escape(encoded, func(r rune) (escaped string) {
		if r == '\n' {
			return "\n"
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

// JSONWriter applies SafeJSON. Each write must be whole lines.
type JSONWriter struct{ To io.Writer }

func (w JSONWriter) Write(lines []byte) (int, error) {
	mayNeedEscape := func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }
	if !bytes.ContainsFunc(lines, mayNeedEscape) { // Nearly every line is plain ASCII, and so is spared three copies.
		return w.To.Write(lines)
	}
	if _, err := io.WriteString(w.To, SafeJSON(string(lines))); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// Line is Safe for prose: it joins the lines with spaces, and cuts the result to that many characters.
func Line(text string, limit int) string {
	return Cut(Safe(strings.Join(strings.Fields(text), " ")), limit)
}

// Cut returns at most limit characters, which end in dots if there were more.
func Cut(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-3]) + "..."
	}
	return text
}

// List names the first few, and counts the rest.
func List(names []string, few int) string {
	if len(names) <= few {
		return Safe(strings.Join(names, ", "))
	}
	return fmt.Sprintf("%s and %d more", List(names[:few], few), len(names)-few)
}

// Count returns a number with its noun.
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Command quotes and joins words for a shell. A word that cannot be printed is put in $'...', which bash and zsh read.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = shellescape.Quote(word); Safe(word) != word {
			quoted[i] = "$'" + Escape(inDollarQuotes.Replace(word), octal) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

var inDollarQuotes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func octal(r rune) (escaped string) {
	for _, b := range []byte(string(r)) {
		escaped += fmt.Sprintf(`\%03o`, b)
	}
	return escaped
}

// Age says how long a time is, as kubectl would.
func Age(age time.Duration) string { return duration.HumanDuration(max(0, age)) }
