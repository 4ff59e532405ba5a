package text

import (
	"regexp"
	"strings"
)

// parameter begins a parameter of a URL's query. JSON may spell the ampersand as an escape.
const parameter = `(?:[?&]|\\u0026)[-\w.]*`

// No secret that these patterns match has a quote or half an escape, so JSON stays JSON when they are applied to it.
var (
	// A password may have an @ or a slash in it, so it ends at the last @. That can mask a port and a path too.
	urlPassword = regexp.MustCompile(`(://[^/:\s"\\]*:)(?:[^\s"\\]|\\u00[0-9a-f]{2})+@`)
	queryToken  = regexp.MustCompile(`(?i)(` + parameter + `(?:token|password|secret)=)[^&\s"'\\]+`)
	// These words have harmless uses too, so only a long value counts.
	longToken = regexp.MustCompile(`(?i)(` + parameter + `(?:key|sig|signature|credential)=|\bbearer[ :=]+)[^&\s"'\\]{8,}`)
)

// Mask hides the credentials that an error may quote: a URL's password, a token in a query, and a bearer token.
func Mask(text string) string {
	if !mayHaveCredential(text) { // Nearly no text has, and the patterns are slow.
		return text
	}
	text = urlPassword.ReplaceAllString(text, "${1}MASKED@")
	text = queryToken.ReplaceAllString(text, "${1}MASKED")
	return longToken.ReplaceAllString(text, "${1}MASKED")
}

func mayHaveCredential(text string) bool {
	return strings.ContainsAny(text, "@=") || strings.Contains(strings.ToLower(text), "bearer")
}
