package diagnose

import (
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/text"
)

// Reason is a fixed word for a cause. docs/stuck-deletions.md explains each.
type Reason string

// The reasons.
const (
	NamespaceGone      Reason = "namespace-gone"
	MoveUnfinished     Reason = "move-unfinished"
	ClusterPaused      Reason = "cluster-paused"
	Paused             Reason = "paused"
	APIUnavailable     Reason = "api-unavailable"
	GuardRefuses       Reason = "guard-refuses"
	ControllerNotReady Reason = "controller-not-ready"
	WebhookRefuses     Reason = "webhook-refuses"
	ControllerAbsent   Reason = "controller-absent"
	ClusterGone        Reason = "cluster-gone"
	CredentialsGone    Reason = "credentials-gone"
	CredentialsRefused Reason = "credentials-refused"
	ReferenceMissing   Reason = "reference-missing"
	TopologyOff        Reason = "topology-off"
	LabelMissing       Reason = "label-missing"
	NoOwner            Reason = "no-owner"
	ControllerFailing  Reason = "controller-failing"
	Drain              Reason = "drain"
	Volumes            Reason = "volumes"
	Hook               Reason = "hook"
	OtherFinalizer     Reason = "other-finalizer"
	NotKnown           Reason = "not-read"
	WaitsForMachines   Reason = "waits-for-machines"
	InUse              Reason = "in-use"
	NamespaceContent   Reason = "namespace-content"
	Kubernetes         Reason = "kubernetes"
	ControllerSilent   Reason = "controller-silent"
	InProgress         Reason = "in-progress"
)

// Reasons has all of them. Each comes before those that may follow from it.
var Reasons = []Reason{
	NamespaceGone, MoveUnfinished, ClusterPaused, Paused, APIUnavailable, GuardRefuses, ControllerNotReady, WebhookRefuses,
	ControllerAbsent, ClusterGone, CredentialsGone, CredentialsRefused, ReferenceMissing, TopologyOff, LabelMissing, NoOwner,
	ControllerFailing, Drain, Volumes, Hook, OtherFinalizer, NotKnown, WaitsForMachines, InUse, NamespaceContent, Kubernetes,
	ControllerSilent, InProgress,
}

// Rank is its place in Reasons.
func (r Reason) Rank() int { return slices.Index(Reasons, r) }

// Risk is what a remedy may cost.
type Risk string

// The risks.
const (
	None Risk = "none"
	// Skips leaves a drain, a hook or a check undone.
	Skips Risk = "skips"
	// Orphans leaves something behind that nothing will delete.
	Orphans Risk = "orphans"
	// Destroys can cost data or quorum.
	Destroys Risk = "destroys"
)

// Remedy is one thing to do about a cause.
type Remedy struct {
	Risk Risk   `json:"risk"` // One of none, skips, orphans and destroys.
	Text string `json:"text"` // What to do.
	// Command may have several lines.
	Command string `json:"command,omitempty"`
}

// Cause is why a blocker stays.
type Cause struct {
	Reason  Reason `json:"reason"`  // A fixed word, which the page on stuck deletions explains.
	Message string `json:"message"` // The same in a sentence.
	// Details are the evidence.
	Details []string `json:"details,omitempty"`
	// Fix is the next step. It sums up the first remedies, and never gives up or destroys.
	Fix     string `json:"fix,omitempty"`
	Command string `json:"command,omitempty"` // The command for that step.
	// Releasable are the finalizers that release --blockers may remove now.
	Releasable []string `json:"releasable,omitempty"`
	Remedies   []Remedy `json:"remedies,omitempty"` // What can be done, the best first.
	// Held says why release --blockers leaves it, where the cause does not.
	Held string `json:"held,omitempty"`

	Verdict Verdict `json:"-"`
	// Due is when the Verdict lets it go.
	Due time.Time `json:"-"`
	// Obstructed says that the API server would refuse the release.
	Obstructed bool `json:"-"`
	// Proof is what was proven of its credentials, if anything.
	Proof Proof `json:"-"`
	// Gist is the first evidence, less whatever differs between objects that have the same trouble.
	Gist string `json:"-"`

	controllerDown bool
}

const (
	// maxDetail keeps one report from burying the way out.
	maxDetail = 600
	// few is how many things are named where there may be hundreds.
	few = 3
)

func (c *Cause) detail(lines ...string) *Cause {
	for _, line := range lines {
		if line = text.Line(line, maxDetail); line != "" && !slices.Contains(c.Details, line) {
			c.Details = append(c.Details, line)
		}
	}
	return c
}

func (c *Cause) remedy(risk Risk, text, command string) *Cause {
	c.Remedies = append(c.Remedies, Remedy{risk, text, command})
	return c
}

// sumUp fills in Fix and Command from the first remedies.
func (c *Cause) sumUp() {
	for _, r := range c.Remedies {
		if r.Risk == Destroys || c.Command != "" {
			return
		}
		if c.Fix != "" {
			c.Fix += ". "
		}
		c.Fix += r.Text
		c.Command = r.Command
	}
}
