// Package users matches user names, and tells from them who is asking.
package users

import (
	"regexp"
	"strings"
)

// ServiceAccount is how the user name of every ServiceAccount starts.
const ServiceAccount = "system:serviceaccount:"

// AnyServiceAccount is the pattern that matches every ServiceAccount.
const AnyServiceAccount = ServiceAccount + "*:*"

// IsServiceAccount reports whether a user is a ServiceAccount.
func IsServiceAccount(user string) bool { return strings.HasPrefix(user, ServiceAccount) }

// Set is a set of users, given by patterns. Its zero value is empty.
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

// Has reports whether the user is in the set.
func (s Set) Has(user string) bool { return s.pattern != nil && s.pattern.MatchString(user) }
