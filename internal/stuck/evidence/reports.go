package evidence

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// Medium is where a report was written.
type Medium int

// The media, with the most telling first.
const (
	InLog Medium = iota
	InEvent
	InCondition
)

// Report is something that was said about an object.
type Report struct {
	Medium Medium
	About  *graph.Object
	// Label is an Event's reason, a condition's type, or the manager that wrote the log.
	Label, Text string
	// Stranger names who wrote an Event, if it was not the object's controller.
	Stranger string
	Last     time.Time
	Fails    bool
}

// IsFromController reports whether the object's own controller has said it.
func (r Report) IsFromController() bool { return r.Stranger == "" }

// Reports is a list, with the most telling first.
type Reports []Report

// Where returns the reports that pass the test.
func (all Reports) Where(test func(Report) bool) (found Reports) {
	for _, r := range all {
		if test(r) {
			found = append(found, r)
		}
	}
	return found
}

// Any reports whether one passes the test.
func (all Reports) Any(test func(Report) bool) bool { return slices.ContainsFunc(all, test) }

// Mention reports whether one has those words in it.
func (all Reports) Mention(words string) bool {
	return all.Any(func(r Report) bool { return strings.Contains(r.Text, words) })
}

// FailuresSince returns the failures that may bear on a deletion which began then. A condition stands until it changes, so it counts
// whatever its age.
func (all Reports) FailuresSince(deleted time.Time) Reports {
	return all.Where(func(r Report) bool { return r.Fails && (r.Medium == InCondition || !r.Last.Before(deleted)) })
}

// Said is what has been reported on a blocker and around it.
type Said struct {
	// Own is all that is said of the blocker itself, and OfChildren of those of its children that are not Cluster API's own.
	Own, OfChildren Reports
	// OwnFailures are the failures in Own that bear on its deletion. Failures adds its neighbours', if its controller has put none on it.
	OwnFailures, Failures Reports
}

func (c *Case) saidOf(o *graph.Object) Said {
	said := Said{Own: c.reportsOn(o)}
	for _, child := range o.Children() {
		if !child.IsCore() {
			said.OfChildren = append(said.OfChildren, c.reportsOn(child)...)
		}
	}
	said.OwnFailures = said.Own.FailuresSince(o.Since())
	if !said.OwnFailures.Any(Report.IsFromController) {
		for _, neighbour := range c.Neighbours(o) {
			said.Failures = append(said.Failures, c.reportsOn(neighbour).FailuresSince(o.Since()).Where(Report.IsFromController)...)
		}
		slices.SortFunc(said.Failures, compareReports)
	}
	said.Failures = slices.Concat(c.failuresNaming(o), said.Failures, said.OwnFailures)
	return said
}

// failuresNaming returns what a provider has put on its cluster about one machine. AWS's has the cloud's own error only there.
func (c *Case) failuresNaming(o *graph.Object) (naming Reports) {
	if !o.DoesMachinesWork() || !o.Terminating() {
		return nil
	}
	machines := o.Machines()
	namesOne := func(r Report) bool {
		return r.IsFromController() && slices.ContainsFunc(machines, func(h capi.Holding) bool { return capi.HasID(r.Text, h) })
	}
	for _, part := range graph.Where(c.Parts(o), o.SharesProvider) {
		naming = append(naming, c.reportsOn(part).Where(namesOne).FailuresSince(o.Since())...)
	}
	return naming
}

func (c *Case) sortReports() {
	c.events, c.lines, c.reports = map[types.UID][]snapshot.Event{}, map[capi.Reference][]Report{}, map[*graph.Object][]Report{}
	for _, event := range c.Events.OrEmpty() {
		c.events[event.Object] = append(c.events[event.Object], event)
		if event.IsOurs(webhooks.DeleteRefused) {
			c.refusedDeletes = append(c.refusedDeletes, event)
		}
	}
	for _, log := range c.Logs {
		for _, line := range log.Lines.OrEmpty() {
			report := Report{Medium: InLog, Label: path.Base(log.Manager), Text: line.Text, Last: line.Last, Fails: line.Error}
			c.lines[line.Object] = append(c.lines[line.Object], report)
		}
	}
}

// reportsOn returns all that was said about an object.
func (c *Case) reportsOn(o *graph.Object) Reports {
	if reports, known := c.reports[o]; known {
		return reports
	}
	reports := slices.Clone(c.lines[o.Reference()])
	for _, event := range c.events[o.Meta.UID] {
		if event.Author != webhooks.EventAuthor {
			reports = append(reports, c.eventReport(o, event))
		}
	}
	for _, condition := range o.Conditions {
		reports = append(reports, conditionReport(o, condition))
	}
	for i := range reports {
		reports[i].About = o
	}
	slices.SortFunc(reports, compareReports)
	c.reports[o] = reports
	return reports
}

func compareReports(a, b Report) int {
	isSummary := func(r Report) int { // The condition Ready repeats another, or counts them.
		if r.Medium == InCondition && r.Label == "Ready" {
			return 1
		}
		return 0
	}
	return cmp.Or(int(a.Medium-b.Medium), isSummary(a)-isSummary(b), b.Last.Compare(a.Last), strings.Compare(a.Text, b.Text),
		strings.Compare(a.About.String(), b.About.String()), strings.Compare(a.Label, b.Label))
}

func (c *Case) eventReport(o *graph.Object, e snapshot.Event) Report {
	r := Report{Medium: InEvent, Label: e.Reason, Text: e.Message, Last: e.Last}
	r.Fails = e.Warning || capi.TellsOfFailure(e.Reason+" "+e.Message)
	if o.BelongsToClusterAPI() && !c.isController(o, e.Author) {
		r.Stranger = cmp.Or(e.Author, "an unnamed writer")
	}
	return r
}

var authorEnding = regexp.MustCompile(`(-?(controller|manager|reconciler))+$`)

// isController tells an object's controller from others that write Events on it, such as a policy engine. A controller
// calls itself after a kind, its provider or its Deployment.
func (c *Case) isController(o *graph.Object, author string) bool {
	plain := func(name string) string {
		return strings.ReplaceAll(authorEnding.ReplaceAllString(strings.ToLower(name), ""), "-", "")
	}
	name := plain(author[strings.LastIndex(author, "/")+1:])
	_, provider, _ := strings.Cut(o.Provider, "-")
	names := []string{plain(o.Kind), strings.ToLower(providers.Stem(o.Kind)), plain(provider), plain("cluster-api-provider-" + provider)}
	for _, m := range c.ManagersOf(o, "*") {
		names = append(names, plain(m.Name))
	}
	for _, kind := range c.Kinds {
		if o.Provider != "" && kind.Type.Provider == o.Provider {
			names = append(names, plain(kind.Type.Kind))
		}
	}
	return name != "" && slices.Contains(names, name)
}

func conditionReport(o *graph.Object, c capi.Condition) Report {
	r := Report{Medium: InCondition, Label: c.Type, Text: c.String(), Last: c.Time(), Fails: c.Fails()}
	if o.TellsOfRefusal(c.Reason) && !o.TellsOfRefusal(r.Text) {
		r.Text += " (" + c.Reason + ")"
	}
	// The other conditions of these are about a node or a cluster that is on its way out.
	if o.IsCore() || capi.IsControlPlane(o.Kind) && o.Deleting().Type != "" {
		r.Fails = r.Fails && c.Type == "Deleting"
	}
	return r
}

// Line is the report as an answer about a blocker quotes it.
func (r Report) Line(blocker *graph.Object, now time.Time) string {
	on := ""
	if r.About.Meta.UID != blocker.Meta.UID {
		on = " on " + r.About.String()
	}
	when := ", " + text.Age(now.Sub(r.Last)) + " ago: "
	switch {
	case r.Medium == InLog:
		return r.Label + on + when + r.Text
	case r.Medium == InEvent && !r.IsFromController():
		return "Event " + r.Label + on + ", from " + r.Stranger + when + r.Text
	case r.Medium == InEvent:
		return "Event " + r.Label + on + when + r.Text
	case on != "":
		return r.About.String() + ": " + r.Text
	}
	return r.Text
}

// particular matches times, and the identifiers of requests and machines.
var particular = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f-]{16,}\b|RequestID: \S+`)

// Gist returns some words about an object, less whatever differs between objects that have the same trouble.
func Gist(o *graph.Object, words string) string {
	return particular.ReplaceAllString(strings.ReplaceAll(words, o.Meta.Name, "NAME"), "")
}
