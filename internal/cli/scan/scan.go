// Package scan finds objects that miss their finalizer, objects that are stuck, and templates that have leaked.
// It only reads.
package scan

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Problem is the kind of a finding.
type Problem string

// The problems.
const (
	Missing Problem = "missing"
	Stuck   Problem = "stuck"
	Leaked  Problem = "leaked"
)

// Finding is one object that needs attention.
type Finding struct {
	Problem Problem `json:"problem"`
	graph.ID
	// Since is when a stuck object was deleted, or when any other was created.
	Since  time.Time     `json:"since"`
	Causes []graph.Cause `json:"causes"`
	// Blocker says that a stuck object waits for no other.
	Blocker bool `json:"blocker"`

	// summary is the cause for the table.
	summary string
}

// Columns are the headings of Finding.Cells.
var Columns = []string{"namespace", "name", "problem", "age", "cause"}

// Cells implements output.Row.
func (f Finding) Cells() []string {
	return []string{f.Namespace, f.Resource + "/" + f.Name, string(f.Problem), duration.HumanDuration(time.Since(f.Since)), f.summary}
}

func newFinding(problem Problem, o *graph.Object, causes ...graph.Cause) Finding {
	return Finding{Problem: problem, ID: o.ID(), Since: o.Since(), Causes: causes, summary: causes[0].Message}
}

// read adds the kinds that the rules name to those of Cluster API.
func read(ctx context.Context, r *graph.Reader) (*graph.Graph, error) {
	var unread []graph.Unread
	for _, rule := range r.Rules.Named {
		switch resource, err := r.Find(ctx, rule.GroupResource()); {
		case errors.Is(err, discovery.ErrAbsent):
			r.Note("%v", err)
		case err != nil:
			unread = append(unread, graph.NotRead(rule.GroupResource().String(), err))
		default:
			r.Add(resource)
		}
	}
	r.Keep = func(o *graph.Object) bool { return len(lacks(r.Rules.Named, o)) > 0 }
	g, err := r.Read(ctx, r.Namespace)
	if err == nil {
		g.Unread = append(g.Unread, unread...)
	}
	return g, err
}

func lacks(rules []*policy.Rule, o *graph.Object) (finalizers []string) {
	for _, rule := range rules {
		if rule.GroupResource() == o.GroupResource() && !o.Terminating() {
			finalizers = append(finalizers, rule.Missing(&o.Meta)...)
		}
	}
	return finalizers
}

func missing(ctx context.Context, g *graph.Graph) (findings []Finding) {
	guarded, err := g.Guarded(ctx, g.Rules.Namespaces)
	if err != nil {
		g.Unread = append(g.Unread, graph.NotRead("the namespaces in which the rules apply", err))
		return nil
	}
	for _, o := range g.Objects {
		if finalizers := lacks(g.Rules.Named, o); len(finalizers) > 0 && guarded(o.GroupResource(), &o.Meta) {
			findings = append(findings, newFinding(Missing, o, graph.Cause{Reason: "finalizer-missing", Message: "lacks " + strings.Join(finalizers, ", ")}))
		}
	}
	return findings
}

// stuck returns the objects that have been terminating too long, and their blockers, however young.
func stuck(g *graph.Graph) (findings []Finding) {
	var old []*graph.Object
	for _, o := range g.Objects {
		if o.Terminating() && time.Since(o.Since()) > g.StuckAfter && (o.CRD != nil || covered(g.Rules.Named, o)) {
			old = append(old, o)
		}
	}
	listed := sets.New(old...)
	_, paths := g.Walk(old...)
	for _, path := range paths {
		listed.Insert(path.Blocker())
	}
	for _, o := range g.Objects {
		if !listed.Has(o) {
			continue
		}
		cause := graph.Cause{Reason: "waiting", Message: "It waits for other objects to go"}
		if g.IsBlocker(o) {
			cause = g.Cause(o)
		}
		f := newFinding(Stuck, o, withRuleCauses(g, o, cause)...)
		if f.Blocker, f.summary = g.IsBlocker(o), cause.Message; len(cause.Details) > 0 {
			f.summary += ": " + text.Cut(cause.Details[0], 120)
		}
		findings = append(findings, f)
	}
	return findings
}
