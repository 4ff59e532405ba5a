package clusterapi

import (
	"regexp"
	"strings"
)

var (
	// refusal is how the clouds say that they do not know the caller. A missing permission is no refusal: it may hold for
	// one call alone, while the rest of a deletion goes on.
	refusal = regexp.MustCompile(`(?i)\b(AuthFailure|InvalidClientTokenId|InvalidAccessKeyId|SignatureDoesNotMatch|` +
		`UnrecognizedClientException|` +
		`AADSTS(7000215|7000222|700016|7000112|90002)|invalid_grant|invalid_client|InvalidLogin|incorrect user name or password|` +
		`authentication ?failed|failed to authenticate|unable to authenticate|requires authentication|` +
		`(credentials?|token) ?(is |are )?invalid|invalid (api )?(credentials|token))\b|CredentialsInvalid`)
	// outage is what makes a login fail though the credentials are good.
	outage = regexp.MustCompile(`(?i)dial tcp|no such host|connection (refused|reset)|time(d )?out|deadline|x509|\bEOF\b|` +
		`unavailable|(status ?code|got|http):? 5\d\d|rate.?limit`)
	absence     = regexp.MustCompile(`(?i)not ?found|does not exist|(could not|cannot|unable to) find|missing`)
	credentials = regexp.MustCompile(`(?i)secret|identity|credential|token|authenticat|login`)
)

// TellsOfRefusal reports whether a controller says that its credentials are not accepted.
func TellsOfRefusal(text string) bool { return refusal.MatchString(text) && !outage.MatchString(text) }

// TellsOfAbsence reports whether it says that something does not exist.
func TellsOfAbsence(text string) bool { return absence.MatchString(text) }

// TellsOfCredentials reports whether it speaks of them at all.
func TellsOfCredentials(text string) bool { return credentials.MatchString(text) }

var kindEnding = regexp.MustCompile(`(ASO|Managed|BareMetal)*(Machine|Cluster|ControlPlane|Server|VM|Fargate|Data).*$`)

// Stem is the part of a provider's kind that names the provider: "aws" of AWSManagedMachinePool.
func Stem(kind string) string { return strings.ToLower(kindEnding.ReplaceAllString(kind, "")) }
