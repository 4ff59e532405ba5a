package causes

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
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// medium is where a report was written. The most telling comes first.
type medium int

const (
	inLog medium = iota
	inEvent
	inCondition
)

// Report is something that was said about an object.
type Report struct {
	medium medium
	about  *graph.Object
	// label is an Event's reason, a condition's type, or the manager that wrote the log.
	label, text string
	// stranger names who wrote an Event, if it was not the object's controller.
	stranger string
	last     time.Time
	fails    bool
}

func (r Report) isFromController() bool { return r.stranger == "" }

// evidence is the reports of a snapshot.
type evidence struct {
	// refusedDeletes are our own Events on deletes that came too early.
	refusedDeletes []snapshot.Event

	events  map[types.UID][]snapshot.Event
	lines   map[capi.Reference][]Report
	logins  map[login]loginReports
	missing map[absence]missing
	reports map[*graph.Object][]Report
}

const guardComponent = "topology-guard"

func (d *Diagnosis) gatherEvidence() {
	d.evidence = evidence{
		events: map[types.UID][]snapshot.Event{}, lines: map[capi.Reference][]Report{},
		logins: map[login]loginReports{}, missing: map[absence]missing{}, reports: map[*graph.Object][]Report{},
	}
	for _, event := range d.Events.OrEmpty() {
		d.evidence.events[event.Object] = append(d.evidence.events[event.Object], event)
		if event.Author == guardComponent && event.Reason == deletes.RefusedEvent {
			d.evidence.refusedDeletes = append(d.evidence.refusedDeletes, event)
		}
	}
	for _, log := range d.Logs {
		for _, line := range log.Lines.OrEmpty() {
			report := Report{medium: inLog, label: managerName(log), text: line.Text, last: line.Last, fails: line.Error}
			d.evidence.lines[line.Object] = append(d.evidence.lines[line.Object], report)
		}
	}
	d.gatherLogins()
}

func managerName(log snapshot.Log) string { return path.Base(log.Manager) }

// reportsOn returns all that was said about an object, the most telling first.
func (d *Diagnosis) reportsOn(o *graph.Object) []Report {
	if reports, known := d.evidence.reports[o]; known {
		return reports
	}
	reports := slices.Clone(d.evidence.lines[o.Reference()])
	for _, event := range d.evidence.events[o.Meta.UID] {
		if event.Author != guardComponent {
			reports = append(reports, d.eventReport(o, event))
		}
	}
	for _, condition := range o.Conditions {
		reports = append(reports, d.conditionReport(o, condition))
	}
	for i := range reports {
		reports[i].about = o
	}
	slices.SortFunc(reports, compareReports)
	d.evidence.reports[o] = reports
	return reports
}

func compareReports(a, b Report) int {
	isSummary := func(r Report) int { // The condition Ready repeats another, or counts them.
		if r.medium == inCondition && r.label == "Ready" {
			return 1
		}
		return 0
	}
	return cmp.Or(int(a.medium-b.medium), isSummary(a)-isSummary(b), b.last.Compare(a.last), strings.Compare(a.text, b.text),
		strings.Compare(a.about.String(), b.about.String()), strings.Compare(a.label, b.label))
}

func (d *Diagnosis) eventReport(o *graph.Object, e snapshot.Event) Report {
	r := Report{
		medium: inEvent, label: e.Reason, text: e.Message, last: e.Last,
		fails: e.Warning || capi.TellsOfFailure(e.Reason+" "+e.Message),
	}
	if o.BelongsToClusterAPI() && !d.isController(o, e.Author) {
		r.stranger = cmp.Or(e.Author, "an unnamed writer")
	}
	return r
}

var authorEnding = regexp.MustCompile(`(-?(controller|manager|reconciler))+$`)

// isController tells an object's controller from others that write Events on it, such as a policy engine. A controller
// calls itself after a kind, its provider or its Deployment.
func (d *Diagnosis) isController(o *graph.Object, author string) bool {
	plain := func(name string) string {
		return strings.ReplaceAll(authorEnding.ReplaceAllString(strings.ToLower(name), ""), "-", "")
	}
	name := plain(author[strings.LastIndex(author, "/")+1:])
	_, provider, _ := strings.Cut(o.Provider, "-")
	names := []string{plain(o.Kind), strings.ToLower(providers.Stem(o.Kind)), plain(provider), plain("cluster-api-provider-" + provider)}
	for _, m := range d.ManagersOf(o, "*") {
		names = append(names, plain(m.Name))
	}
	for _, kind := range d.Kinds {
		if o.Provider != "" && kind.Type.Provider == o.Provider {
			names = append(names, plain(kind.Type.Kind))
		}
	}
	return name != "" && slices.Contains(names, name)
}

func (d *Diagnosis) conditionReport(o *graph.Object, c capi.Condition) Report {
	r := Report{medium: inCondition, label: c.Type, text: c.String(), last: c.Time(), fails: c.Fails()}
	if o.TellsOfRefusal(c.Reason) && !o.TellsOfRefusal(r.text) {
		r.text += " (" + c.Reason + ")"
	}
	// The other conditions of these are about a node or a cluster that is on its way out.
	if o.IsCore() || capi.IsControlPlane(o.Kind) && o.Deleting().Type != "" {
		r.fails = r.fails && c.Type == "Deleting"
	}
	return r
}

// failuresOn returns the object's failures that may bear on a blocker's deletion. A condition stands until it changes; the rest is
// history.
func (d *Diagnosis) failuresOn(o, blocker *graph.Object) (failures []Report) {
	for _, r := range d.reportsOn(o) {
		if r.fails && (r.medium == inCondition || !r.last.Before(blocker.Since())) {
			failures = append(failures, r)
		}
	}
	return failures
}

// failures returns what is reported on a blocker, or if its controller says nothing there, on its neighbours too.
func (d *Diagnosis) failures(o *graph.Object) []Report {
	failures := d.failuresOn(o, o)
	if slices.ContainsFunc(failures, Report.isFromController) {
		return failures
	}
	var near []Report
	for _, neighbour := range d.Neighbours(o) {
		near = append(near, slices.DeleteFunc(d.failuresOn(neighbour, o), func(r Report) bool { return !r.isFromController() })...)
	}
	slices.SortFunc(near, compareReports)
	return append(near, failures...)
}

// quote adds the first few reports that say different things.
func (d *Diagnosis) quote(c *Cause, o *graph.Object, reports ...Report) *Cause {
	var said []string
	for _, r := range reports {
		words := gist(o, r.words())
		repeats := func(before string) bool { return strings.Contains(before, words) || strings.Contains(words, before) }
		if len(said) == few || slices.ContainsFunc(said, repeats) {
			continue
		}
		said = append(said, words)
		c.Gist = cmp.Or(c.Gist, words)
		c.detail(d.line(o, r))
	}
	return c
}

// words are its text, less the name of a condition.
func (r Report) words() string {
	if _, message, found := strings.Cut(r.text, ": "); found && r.medium == inCondition {
		return message
	}
	return r.text
}

func (d *Diagnosis) line(o *graph.Object, r Report) string {
	on := ""
	if r.about.Meta.UID != o.Meta.UID {
		on = " on " + r.about.String()
	}
	switch {
	case r.medium == inLog:
		return r.label + on + ", " + d.Age(r.last) + " ago: " + r.text
	case r.medium == inEvent && !r.isFromController():
		return "Event " + r.label + on + ", from " + r.stranger + ", " + d.Age(r.last) + " ago: " + r.text
	case r.medium == inEvent:
		return "Event " + r.label + on + ", " + d.Age(r.last) + " ago: " + r.text
	case on != "":
		return r.about.String() + ": " + r.text
	}
	return r.text
}

// particular matches times, and the identifiers of requests and machines.
var particular = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f-]{16,}\b|RequestID: \S+`)

func gist(o *graph.Object, words string) string {
	return particular.ReplaceAllString(strings.ReplaceAll(words, o.Meta.Name, "NAME"), "")
}
