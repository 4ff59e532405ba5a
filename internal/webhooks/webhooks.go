// Package webhooks names the chart's webhooks, their paths, and the marks on the two configurations that hold them. An entry is one
// webhook in a configuration. The chart's _webhooks.tpl renders the same names.
package webhooks

import (
	"strings"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// The chart puts these on both webhook configurations.
const (
	// InstallationLabel is how the commands find an installation. A ConfigMap would not do: any tenant can make one.
	InstallationLabel = "topology-guard.io/installation"
	// ConfigAnnotation is the namespace/name of the ConfigMap.
	ConfigAnnotation = "topology-guard.io/config"
	// DigestAnnotation identifies the config that the webhooks were rendered from.
	DigestAnnotation = "topology-guard.io/digest"
	// RenderedAnnotation has what the chart rendered for each webhook that has rules, as JSON.
	RenderedAnnotation = "topology-guard.io/rendered"
	// TLSSourceAnnotation is the value tls.source.
	TLSSourceAnnotation = "topology-guard.io/tls-source"
	// SubchartAnnotation is the key under which a parent chart holds our values.
	SubchartAnnotation = "topology-guard.io/subchart"
)

const domain = ".topology-guard.io"

// The webhooks that belong to no rule.
const (
	Observer     = "observer" + domain
	ObserverPath = "/observe"

	// Probe is called only for a dry-run create of a PodTemplate whose ProbeLabel is the installation's name.
	// A replica answers with a warning: ProbeAnswer, and then its config's digest.
	Probe       = "probe" + domain
	ProbePath   = "/probe"
	ProbeLabel  = "topology-guard.io/probe"
	ProbeAnswer = "topology-guard answers with config "
	// A second warning starts with one of these, and tells whether the replica can read what the checks of deletes need.
	OrderReady   = "topology-guard checks deletes against "
	OrderUnready = "topology-guard cannot check deletes: "
)

// IsOurs reports whether a webhook of that name is one of the chart's.
func IsOurs(name string) bool { return strings.HasSuffix(name, domain) }

// Role is what one of a rule's webhooks is for.
type Role string

// The roles.
const (
	Mutate  Role = "mutate"
	Guard   Role = "guard"
	Witness Role = "witness"
)

// Name returns the name of a rule's webhook.
func Name(rule string, role Role) string { return rule + "." + string(role) + domain }

// RuleOf undoes Name. It reports false for a webhook that belongs to no rule.
func RuleOf(name string) (rule string, isOfRule bool) {
	for _, role := range []Role{Mutate, Guard, Witness} {
		if rule, isOfRule = strings.CutSuffix(name, Name("", role)); isOfRule {
			return rule, true
		}
	}
	return "", false
}

// Stamp is what a path says of the config that its webhook was rendered from.
type Stamp struct {
	Digest   string
	Enforces bool
}

// StampOf returns the stamp of a rule's webhooks.
func StampOf(rule *policy.Rule, digest string) Stamp {
	return Stamp{Digest: digest, Enforces: rule.Mode != policy.ModeAudit}
}

func (s Stamp) String() string {
	if s.Enforces {
		return s.Digest + ".enforce"
	}
	return s.Digest + ".audit"
}

// ParseStamp reads what Stamp.String wrote, and reports false for any other text.
func ParseStamp(text string) (Stamp, bool) {
	digest, mode, _ := strings.Cut(text, ".")
	stamp := Stamp{Digest: digest, Enforces: mode == "enforce"}
	return stamp, stamp.String() == text
}
