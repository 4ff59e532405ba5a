package capi

import "regexp"

// FailureKind is what the words of a provider's error suggest. It may choose the first step, and never a release.
type FailureKind int

// The kinds of failure.
const (
	OtherFailure FailureKind = iota
	// NoAnswer is a call that got no usable answer.
	NoAnswer
	// Denied is a permission that is missing.
	Denied
	// StillUsed is a resource that cannot be deleted while another uses it.
	StillUsed
	// ObjectMissing is something in Kubernetes that does not exist, and ResourceGone something at the provider.
	ObjectMissing
	ResourceGone
	// Declined is a delete that the provider will never make.
	Declined
	// LastPool is a pool that a managed cluster cannot do without.
	LastPool
)

var (
	// noAnswer has a timeout only where it is a request's. A provider's wait for a resource to go times out in the same words.
	noAnswer = regexp.MustCompile(`(?i)dial tcp|no such host|connection (refused|reset)|x509|\bEOF\b|unavailable|bad gateway|` +
		`(status ?code|got|http|response):? 5\d\d|rate.?limit|too many requests|throttl|` +
		`(i/o|handshake|client\.|gateway) ?time-?out|https?://\S+: (context deadline|.*timeout)`)
	locked    = regexp.MustCompile(`(?i)\block(ed)?\b|ScopeLocked|(termination|deletion|delete) protection`)
	denied    = regexp.MustCompile(`(?i)denied|forbidden|unauthori[sz]ed|not authori[sz]ed|AuthorizationFailed|permission`)
	stillUsed = regexp.MustCompile(`(?i)dependen|in[ _]?use|being used|still (has|have|associated)|(is|are|still) attached|` +
		`not empty|conflict|\b409\b`)
	// resourceGone has the clouds' words. A missing Secret or owner is told in others.
	resourceGone = regexp.MustCompile(`(?i)not ?found|(does not|no longer) exist|(not|n't|unable to) (be found|find)|\b404\b|` +
		`already (been )?deleted`)
	declined = regexp.MustCompile(`(?i)not (yet )?(implemented|supported|managed|owned)|unimplemented`)
	lastPool = regexp.MustCompile(`(?i)(at least one|last) (\w+ ){0,2}pool`)
)

// TellsOfUse reports whether an error says that a resource is in use, whatever else it says.
func TellsOfUse(text string) bool { return stillUsed.MatchString(text) }

// KindOfFailure returns the first kind whose words the error has.
func KindOfFailure(text string) FailureKind {
	switch {
	case noAnswer.MatchString(text):
		return NoAnswer
	case locked.MatchString(text): // Clouds tell of a lock as a conflict or a denial.
		return OtherFailure
	case denied.MatchString(text):
		return Denied
	case TellsOfUse(text):
		return StillUsed
	case missedByName.MatchString(text):
		return ObjectMissing
	case resourceGone.MatchString(text) && !TellsOfCredentials(text):
		return ResourceGone
	case lastPool.MatchString(text):
		return LastPool
	case declined.MatchString(text):
		return Declined
	}
	return OtherFailure
}
