// Package scan finds objects that miss their finalizer, objects that are stuck or would be, and templates that have leaked.
// It only reads.
package scan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Problem is the kind of a finding.
type Problem string

// The problems.
const (
	Missing Problem = "missing"
	Stuck   Problem = "stuck"
	Leaked  Problem = "leaked"
	AtRisk  Problem = "at-risk"
)

// Report is the JSON of a scan.
type Report struct {
	Items       []Finding      `json:"items"`              // What needs attention.
	TooYoung    []graph.ID     `json:"tooYoung,omitempty"` // The deletions that are under way, and do not count as stuck yet.
	NotRead     []graph.Unread `json:"notRead"`            // What makes the answer incomplete.
	WentWithout []graph.Unread `json:"wentWithout"`        // Further evidence that could not be had.
}

// Finding is one object that needs attention.
type Finding struct {
	Problem Problem `json:"problem"` // One of missing, stuck, at-risk and leaked.
	graph.ID
	// Since is when a stuck object was deleted, or when any other was created.
	Since  time.Time      `json:"since"`
	Causes []causes.Cause `json:"causes"` // Why it is so, the likeliest first.
	// Blocker says that a stuck object waits for no other.
	Blocker bool `json:"blocker"`

	// age and summary are for the table.
	age, summary string
}

// Columns are the headings of Finding.Cells.
var Columns = []string{"namespace", "name", "problem", "age", "cause"}

// Cells implements output.Row.
func (f Finding) Cells() []string {
	return []string{f.Namespace, f.Resource + "/" + f.Name, string(f.Problem), f.age, f.summary}
}

func (f Finding) arg() string {
	return schema.GroupResource{Group: f.Group, Resource: f.Resource}.String() + "/" + f.Name
}

func newFinding(d *causes.Diagnosis, problem Problem, o *graph.Object, cause causes.Cause) Finding {
	return Finding{
		Problem: problem, ID: o.ID(), Since: o.Since(), Causes: []causes.Cause{cause},
		age: d.AgeOf(o), summary: cause.Message,
	}
}

func risks(d *causes.Diagnosis) (all []Finding) {
	for _, cluster := range graph.Where(d.Objects, (*graph.Object).IsLiveCluster) {
		if found := d.AtRisk(cluster); len(found) > 0 {
			f := newFinding(d, AtRisk, cluster, found[0])
			f.Causes = found
			all = append(all, f)
		}
	}
	for _, o := range slices.Concat(d.Objects, d.Outside) {
		if cause := d.LeftOpen(o); cause != nil && d.ByUID(o.Meta.UID) == o {
			all = append(all, newFinding(d, AtRisk, o, *cause))
		}
	}
	return all
}

func findings(d *causes.Diagnosis, stuck, leaked []*graph.Object) []Finding {
	all := []Finding{}
	for _, o := range d.Objects {
		if cause := d.Lacking(o); cause != nil {
			all = append(all, newFinding(d, Missing, o, *cause))
		}
	}
	given := causes.Given{}
	for _, o := range stuck {
		cause, each := d.Causes(o)
		f := newFinding(d, Stuck, o, cause)
		f.Causes = nil
		for _, one := range each {
			f.Causes = append(f.Causes, given.Once(one, o))
		}
		f.Blocker = o.IsBlocker()
		if len(cause.Details) > 0 {
			f.summary += ": " + text.Cut(cause.Details[0], 120)
		}
		all = append(all, f)
	}
	all = append(all, risks(d)...)
	for _, o := range leaked {
		all = append(all, newFinding(d, Leaked, o, causes.Cause{Reason: causes.Unreferenced, Message: "nothing refers to it"}))
	}
	return all
}

// tooYoung returns the outermost object of each deletion that is not called stuck yet.
func tooYoung(d *causes.Diagnosis, stuck sets.Set[*graph.Object]) []*graph.Object {
	return graph.Where(d.Objects, func(o *graph.Object) bool {
		return o.Terminating() && o.BelongsToClusterAPI() && !stuck.Has(o) && graph.Deleter(o) == nil
	})
}

// describeYoung says how far such a deletion has come.
func describeYoung(d *causes.Diagnosis, o *graph.Object) string {
	sentence := o.Reference().Qualified() + " has been deleting for " + d.AgeOf(o) + ", which is too short to count as stuck"
	if _, paths := graph.Walk(o); len(paths) > 0 {
		blocker := paths[0].Blocker()
		sentence += ". " + blocker.String() + ": " + d.Cause(blocker).Message
	}
	return sentence
}
