// Package text makes other people's text fit to show: on one line, short, and unable to control a terminal or a shell.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"al.essio.dev/pkg/shellescape"
)

// Safe returns the text on one line, with what cannot be printed spelled out.
func Safe(text string) string {
	return Escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// Escape has spell write each rune that cannot be printed.
func Escape(text string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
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

// Command joins words for a shell. One that cannot be printed is in $'...', which bash and zsh read.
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
