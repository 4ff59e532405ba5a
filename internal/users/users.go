// Package users matches user names.
package users

import (
	"regexp"
	"strings"
)

// ServiceAccount is how the name of each one starts.
const ServiceAccount = "system:serviceaccount:"

// AnyServiceAccount is the pattern that matches them all.
const AnyServiceAccount = ServiceAccount + "*:*"

// IsServiceAccount reports whether a user is one.
func IsServiceAccount(user string) bool { return strings.HasPrefix(user, ServiceAccount) }

// Set is some users. Its zero value has none.
type Set struct{ pattern *regexp.Regexp }

// Compile takes whole user names, in which * matches within one colon-separated part. The chart's CEL does the same.
func Compile(names []string) (Set, error) {
	if len(names) == 0 {
		return Set{}, nil
	}
	var patterns []string
	for _, name := range names {
		patterns = append(patterns, strings.ReplaceAll(regexp.QuoteMeta(name), `\*`, "[^:]*"))
	}
	pattern, err := regexp.Compile("^(?:" + strings.Join(patterns, "|") + ")$")
	return Set{pattern}, err
}

// Has reports whether the user is in it.
func (s Set) Has(user string) bool { return s.pattern != nil && s.pattern.MatchString(user) }
