package capi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

var (
	// outage is what makes a login fail though the credentials are good.
	outage      = regexp.MustCompile(noAnswer.String() + `|time(d )?out|deadline`)
	absence     = regexp.MustCompile(`(?i)not ?found|does not exist|(could not|cannot|unable to) find|missing|OwnerRef`)
	progress    = regexp.MustCompile(`(?i)delet|terminat|destroy|deprovision|power|shut|drain|wait`)
	credentials = regexp.MustCompile(`(?i)secret|identity|credential|token|authenticat|login`)
)

// TellsOfRefusal reports whether the type's controller says that its credentials are not accepted.
func (t Type) TellsOfRefusal(text string) bool {
	provider, _ := t.Facts()
	words := cmp.Or(provider.Refusal, providers.Unknown.Refusal)
	return words.MatchString(text) && !outage.MatchString(text)
}

// HasKnownWords reports whether TellsOfRefusal goes by the provider's own words. Otherwise it guesses.
func (t Type) HasKnownWords() bool {
	provider, _ := t.Facts()
	return provider != providers.Unknown && provider.Refusal != nil
}

// notFound is how the API server says that an object does not exist.
var notFound = regexp.MustCompile(`\b([A-Z]\w+)(?:\.[-.\w]+)? "([-.\w]+)" not found`)

// MissedIn returns what a controller says that it misses, if that is something which a deletion needs, and no credential.
func MissedIn(text, namespace string) (Reference, bool) {
	match := notFound.FindStringSubmatch(text)
	if match == nil || !providers.IsNeeded(match[1]) {
		return Reference{}, false
	}
	return Reference{Namespace: namespace, Kind: match[1], Name: match[2]}, true
}

// missedByName is how the API server and a client's cache say the same of any kind, by its resource or its name.
var missedByName = regexp.MustCompile(`(\w+)(?:\.[-.\w]+)? "([-.\w]+)" not found`)

// NamesAsMissing reports whether a text that tells of an absence is about exactly this object.
func NamesAsMissing(text string, object Reference) bool {
	if matches := missedByName.FindAllStringSubmatch(text, -1); matches != nil {
		stem := strings.ToLower(strings.TrimSuffix(object.Kind, "y"))
		return slices.ContainsFunc(matches, func(match []string) bool {
			return match[2] == object.Name && strings.HasPrefix(strings.ToLower(match[1]), stem)
		})
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(` ,:;'()`, r) })
	return slices.ContainsFunc(words, func(word string) bool {
		qualified := object.Namespace + "/" + object.Name
		return word == `"`+object.Name+`"` || strings.Trim(word, `".`) == qualified
	})
}

// TellsOfAbsence reports whether it says that something does not exist.
func TellsOfAbsence(text string) bool { return absence.MatchString(text) }

// TellsOfCredentials reports whether it speaks of them at all.
func TellsOfCredentials(text string) bool { return credentials.MatchString(text) }

// TellsOfProgress reports whether it speaks of a deletion that is under way.
func TellsOfProgress(text string) bool { return progress.MatchString(text) }

// TellsOfPanic reports whether it is what controller-runtime logs of a reconcile that has crashed.
func TellsOfPanic(text string) bool {
	return strings.HasPrefix(text, "Observed a panic") || strings.HasPrefix(text, "panic: ")
}
