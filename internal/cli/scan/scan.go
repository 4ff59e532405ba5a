// Package scan finds objects that miss their finalizer, objects that are stuck, and templates that have leaked.
// It only reads.
package scan

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/discovery"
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
	Problem   Problem `json:"problem"`
	Group     string  `json:"group"`
	Resource  string  `json:"resource"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	// Since is when a stuck object was deleted, or when any other was created.
	Since  time.Time `json:"since"`
	Causes []Cause   `json:"causes"`
}

// Cause is a fixed word, and the same in a sentence.
type Cause struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Columns are the headings of Finding.Cells.
var Columns = []string{"namespace", "name", "problem", "age", "cause"}

// Cells implements output.Row.
func (f Finding) Cells() []string {
	var messages []string
	for _, cause := range f.Causes {
		messages = append(messages, cause.Message)
	}
	return []string{
		f.Namespace, f.Resource + "/" + f.Name, string(f.Problem),
		duration.HumanDuration(time.Since(f.Since)), strings.Join(messages, "; "),
	}
}

// Options say where to look.
type Options struct {
	Config *config.Config
	// Namespace is empty for all.
	Namespace string
	// StuckAfter is how long a deletion may take, and how long a new template may go unused.
	StuckAfter time.Duration
	// Note hears what was left out.
	Note func(string)
}

type scanner struct {
	*cluster.Cluster
	Options
	findings []Finding
	clusters map[string]clusterState
}

// Run returns the findings.
func Run(ctx context.Context, c *cluster.Cluster, o Options) ([]Finding, error) {
	s := &scanner{Cluster: c, Options: o, clusters: map[string]clusterState{}}
	guarded, err := c.Guarded(ctx, o.Config.Namespaces)
	if err != nil {
		return nil, err
	}
	byResource := map[schema.GroupResource][]*policy.Rule{}
	for _, rule := range o.Config.Named {
		byResource[rule.GroupResource()] = append(byResource[rule.GroupResource()], rule)
	}
	for _, first := range o.Config.Named {
		rules := byResource[first.GroupResource()]
		if rules[0] != first {
			continue
		}
		resource, err := c.Find(ctx, first.GroupResource())
		if errors.Is(err, discovery.ErrAbsent) {
			o.Note(err.Error())
			continue
		} else if err != nil {
			return nil, err
		}
		// With no selector, since an object that has lost its label may be stuck for that very reason.
		if err := c.EachMetadata(ctx, cluster.Query{Resource: resource, Namespace: o.Namespace}, func(obj *metav1.ObjectMeta) error {
			if obj.DeletionTimestamp != nil {
				return s.checkStuck(ctx, resource, obj, rules)
			}
			if guarded(resource.GroupResource(), obj) {
				s.checkMissing(resource, obj, rules)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	if err := s.checkTemplates(ctx); err != nil {
		return nil, err
	}
	return s.findings, nil
}

func newFinding(problem Problem, resource discovery.Resource, obj *metav1.ObjectMeta, causes ...Cause) Finding {
	f := Finding{
		Problem: problem, Group: resource.Group, Resource: resource.Resource, Namespace: obj.Namespace, Name: obj.Name,
		Since: obj.CreationTimestamp.Time, Causes: causes,
	}
	if obj.DeletionTimestamp != nil {
		f.Since = obj.DeletionTimestamp.Time
	}
	return f
}

func (s *scanner) checkMissing(resource discovery.Resource, obj *metav1.ObjectMeta, rules []*policy.Rule) {
	var missing []string
	for _, rule := range rules {
		missing = append(missing, rule.Missing(obj)...)
	}
	if len(missing) > 0 {
		s.findings = append(s.findings, newFinding(Missing, resource, obj, Cause{"finalizer-missing", "lacks " + strings.Join(missing, ", ")}))
	}
}

func (s *scanner) checkStuck(ctx context.Context, resource discovery.Resource, obj *metav1.ObjectMeta, rules []*policy.Rule) error {
	if time.Since(obj.DeletionTimestamp.Time) <= s.StuckAfter {
		return nil
	}
	var causes []Cause
	others, covered := slices.Clone(obj.Finalizers), false
	for _, rule := range rules {
		ours := func(finalizer string) bool { return slices.Contains(rule.Finalizers, finalizer) }
		inScope, carries := rule.Scope().Matches(labels.Set(obj.Labels)), slices.ContainsFunc(obj.Finalizers, ours)
		if carries && !inScope {
			causes = append(causes, Cause{"label-missing", "its labels do not match " + rule.Scope().String() + ", so its controller ignores it"})
		}
		covered = covered || inScope || carries
		others = slices.DeleteFunc(others, ours)
	}
	if !covered {
		return nil
	}
	if resource.Group == clusterapi.Group {
		more, err := s.clusterAPICauses(ctx, resource, obj)
		if err != nil {
			return err
		}
		causes = append(causes, more...)
	}
	if len(others) > 0 {
		causes = append(causes, Cause{"other-finalizer", "waits for someone else's finalizer: " + strings.Join(others, ", ")})
	}
	if len(causes) == 0 {
		causes = []Cause{{"unknown", "its controller has not finished, or is being denied: run doctor"}}
	}
	s.findings = append(s.findings, newFinding(Stuck, resource, obj, causes...))
	return nil
}
