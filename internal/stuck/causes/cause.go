package causes

import (
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Reason is a fixed word for a cause. docs/stuck-deletions.md explains each.
type Reason string

// definition is all that is to be said of one cause. Each has a file.
type definition struct {
	word Reason
	// rank puts it, in an answer, ahead of the causes that may follow from it.
	rank int
	// check returns nil if the cause does not apply to the blocker.
	check func(*Diagnosis, *graph.Object) *Cause
	// mayGiveUp is false if the blocker can be freed without orphaning anything.
	mayGiveUp bool
	// weighsItself says that its remedies start no deletion, or state for themselves what they destroy.
	weighsItself bool
}

// definitions are in the order of their checks. The first that applies wins, so whatever has a way out comes first.
var definitions = []definition{
	namespaceGone, moveUnfinished, clusterPaused, paused, protected, inUse, apiUnavailable, namespaceContent, kubernetes, waitsForMachines,
	clusterGone, ownerGone, drain, volumes, hook, notKnown, guardRefuses, labelMissing, noOwner, otherFinalizer,
	controllerNotReady, topologyOff, credentialsGone, credentialsRefused, referenceMissing, webhookRefuses, controllerFailing,
	controllerAbsent, liveChild, controllerSilent, inProgress,
}

// Reasons returns the word of each cause that a blocker can have.
func Reasons() (words []Reason) {
	for _, cause := range definitions {
		words = append(words, cause.word)
	}
	return words
}

// Risk is what a remedy may cost.
type Risk string

// The risks.
const (
	None Risk = "none"
	// Skips leaves a drain, a hook or a check undone.
	Skips Risk = "skips"
	// Orphans leaves something behind that nothing will delete.
	Orphans Risk = "orphans"
	// Destroys can cost machines, data or quorum.
	Destroys Risk = "destroys"
)

// Remedy is one thing to do about a cause.
type Remedy struct {
	Risk Risk   `json:"risk"` // One of none, skips, orphans and destroys.
	Text string `json:"text"` // What to do.
	// Command may have several lines.
	Command string `json:"command,omitempty"`

	// changesNothing says that it is only to look, or to wait.
	changesNothing bool
}

// Cause is why a blocker stays.
type Cause struct {
	Reason  Reason `json:"reason"`  // A fixed word, which the page on stuck deletions explains.
	Message string `json:"message"` // The same in a sentence.
	// Details are the evidence.
	Details []string `json:"details,omitempty"`
	// Fix is the next step. It sums up the first remedies, as far as their risk is none.
	Fix     string `json:"fix,omitempty"`
	Command string `json:"command,omitempty"` // The command for that step.
	// Releasable are the finalizers that release --blockers would remove, if its watch bears the cause out.
	Releasable []string `json:"releasable,omitempty"`
	Remedies   []Remedy `json:"remedies,omitempty"` // What can be done, the best first.
	// Held says why release --blockers leaves it, where the cause does not.
	Held string `json:"held,omitempty"`

	// Rank is lower for a cause that others may follow from.
	Rank    int     `json:"-"`
	Verdict Verdict `json:"-"`
	Ground  Ground  `json:"-"`
	// Due is when the time that the user has given is up.
	Due time.Time `json:"-"`
	// Obstructed says that the API server would refuse the release.
	Obstructed bool `json:"-"`
	// Gist is the first evidence, less whatever differs between objects that have the same trouble.
	Gist string `json:"-"`

	mayGiveUp bool
}

const (
	// maxDetail keeps one report from burying the way out.
	maxDetail = 600
	// few is how many things are named where there may be hundreds.
	few = 3
)

func (c *Cause) detail(lines ...string) *Cause {
	for _, line := range lines {
		if line = text.Line(text.Mask(line), maxDetail); line != "" && !slices.Contains(c.Details, line) {
			c.Details = append(c.Details, line)
		}
	}
	return c
}

func (c *Cause) remedy(risk Risk, text, command string) *Cause {
	c.Remedies = append(c.Remedies, Remedy{Risk: risk, Text: text, Command: command})
	return c
}

// advise adds a remedy that changes nothing.
func (c *Cause) advise(text, command string) *Cause {
	c.Remedies = append(c.Remedies, Remedy{Risk: None, Text: text, Command: command, changesNothing: true})
	return c
}

// OffersGivingUp reports whether that is among its remedies, once WithGiveUp has added it.
func (c *Cause) OffersGivingUp() bool { return c.Verdict != Never && c.Held == "" }

// sumUp fills in Fix and Command from the first remedies.
func (c *Cause) sumUp() {
	for _, r := range c.Remedies {
		if r.Risk != None || c.Command != "" {
			return
		}
		if c.Fix != "" {
			c.Fix += ". "
		}
		c.Fix += r.Text
		c.Command = r.Command
	}
}

// Given has the long commands that a report has given so far, with the object that it gave each for.
type Given map[string]*graph.Object

// longCommand is the length from which a command is taken to name many objects.
const longCommand = 1000

// Once leaves out a long command that has been given for another blocker, or a report would grow as the square of its blockers.
func (g Given) Once(c Cause, o *graph.Object) Cause {
	c.Remedies = slices.Clone(c.Remedies)
	for i, r := range c.Remedies {
		if len(r.Command) < longCommand {
			continue
		}
		if first := g[r.Command]; first != nil && first != o {
			c.Remedies[i].Text, c.Remedies[i].Command = r.Text+". The command is given for "+first.String(), ""
		} else {
			g[r.Command] = o
		}
	}
	return c
}
