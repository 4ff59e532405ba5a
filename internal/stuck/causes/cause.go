package causes

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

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
	// isForPeople keeps its command out of Cause.Command, which a program may run.
	isForPeople bool
	// givesUp says that it does the controller's work by hand, or lets its finalizer go. A blocker that is held gets no such step.
	givesUp bool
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

	Verdict Verdict         `json:"-"`
	Ground  evidence.Ground `json:"-"`
	// Due is when the time that the user has given is up.
	Due time.Time `json:"-"`
	// Obstructed says that the API server would refuse the release.
	Obstructed bool `json:"-"`
	// Gist is the first evidence, less whatever differs between objects that have the same trouble.
	Gist string `json:"-"`

	definition Definition
	// followsFrom is an object whose own cause explains this one, or nil.
	followsFrom *graph.Object
}

const (
	// maxDetail keeps one report from burying the way out.
	maxDetail = 600
	// few is how many things are named where there may be hundreds.
	few = 3
)

func found(message string) *Cause { return &Cause{Message: message} }

func (c *Cause) detail(lines ...string) *Cause {
	for _, line := range lines {
		if line = text.Line(text.Mask(line), maxDetail); line != "" && !slices.Contains(c.Details, line) {
			c.Details = append(c.Details, line)
		}
	}
	return c
}

// quote adds the first few reports that say different things.
func (c *Cause) quote(b evidence.Blocker, reports ...evidence.Report) *Cause {
	var said []string
	for _, r := range reports {
		words := r.Text
		if _, message, isNamed := strings.Cut(words, ": "); isNamed && r.Medium == evidence.InCondition {
			words = message
		}
		words = evidence.Gist(b.Object, words)
		repeats := func(before string) bool { return strings.Contains(before, words) || strings.Contains(words, before) }
		if len(said) == few || slices.ContainsFunc(said, repeats) {
			continue
		}
		said = append(said, words)
		c.Gist = cmp.Or(c.Gist, words)
		c.detail(r.Line(b.Object, b.Now))
	}
	return c
}

// quoteLog adds what a manager has last written about the blocker, whether or not that is an error.
func (c *Cause) quoteLog(b evidence.Blocker, m evidence.Controller) *Cause {
	for _, r := range b.Said.Own {
		if r.Medium == evidence.InLog && r.Label == m.Name && !r.Last.Before(b.Since()) {
			c.detail(r.Line(b.Object, b.Now))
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

// byHand adds a remedy that gives up on the controller.
func (c *Cause) byHand(risk Risk, text, command string) *Cause {
	c.Remedies = append(c.Remedies, Remedy{Risk: risk, Text: text, Command: command, givesUp: true})
	return c
}

// orSkip adds the remedy that skips a wait. It comes first once that has lasted for hours, as the others have then had their time.
func (c *Cause) orSkip(hasLasted bool, text, command string) *Cause {
	place := len(c.Remedies)
	if hasLasted {
		place = 0
	}
	c.Remedies = slices.Insert(c.Remedies, place, Remedy{Risk: Skips, Text: text, Command: command})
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
		if r.isForPeople {
			return
		}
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
