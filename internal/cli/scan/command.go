package scan

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/leaks"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

type run struct {
	cmd        *cobra.Command
	conn       *connection.Flags
	stuckAfter *why.StuckAfter
	files      *[]string
	pageSize   int64
	exitCode   bool
	// isGlance says that only the Clusters are reported on.
	isGlance bool
	// namespace limits the report. It is empty for all namespaces.
	namespace string
}

const (
	defaultPageSize = 500
	// few is how many young deletions get a note of their own.
	few = 5
)

// NewCommand returns the scan command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "List stuck deletions, Clusters whose deletion would stick, and leaked templates",
		Long: "List the blockers of stuck deletions, Clusters whose deletion would stick, missing finalizers, and leaked templates.\n" +
			"It changes nothing.",
		Example: `  topology-guard scan -A
  topology-guard scan -n prod --stuck-after=1m -o json`,
		Args: cobra.NoArgs,
	}
	r := &run{cmd: cmd, conn: connection.AddFlags(cmd, output.Name), files: why.AddFiles(cmd)}
	r.conn.AddAllNamespaces(cmd)
	r.stuckAfter = why.AddStuckAfter(cmd, evidence.DefaultPatience.Stuck,
		"how long a deletion may take, and a new template go unused, before it is listed")
	cmd.Flags().Int64Var(&r.pageSize, "chunk-size", defaultPageSize, "how many objects to read in one request")
	cmd.Flags().BoolVar(&r.exitCode, "exit-code", false, "exit with 2 if there are findings")
	cmd.RunE = func(*cobra.Command, []string) error { return r.scan() }
	return cmd
}

func (r *run) scan() error {
	if r.pageSize < 1 {
		return errors.New("--chunk-size must be at least 1")
	}
	patience, err := r.stuckAfter.Patience()
	if err != nil {
		return err
	}
	d, err := r.read(patience)
	if err != nil {
		return err
	}
	templates := leaks.Find(d.Graph, patience.Stuck)
	stuck := d.Stuck()
	all := slices.DeleteFunc(findings(d, stuck, templates.Leaked), func(f Finding) bool { return !r.includes(f.Namespace) })
	young := graph.Where(tooYoung(d, sets.New(stuck...)), func(o *graph.Object) bool { return r.includes(o.Meta.Namespace) })
	if err := r.print(d, all, young); err != nil {
		return err
	}
	r.advise(d, all, young, templates)
	if err := why.Incomplete(d.Graph, r.conn.Note, unknownScope(d)...); err != nil || len(all) == 0 || !r.exitCode {
		return err
	}
	return output.ExitError(2)
}

func (r *run) read(patience evidence.Patience) (*causes.Diagnosis, error) {
	options := evidence.Options{Patience: patience, Shell: r.conn.Shell()}
	if len(*r.files) > 0 {
		return r.fromFiles(options)
	}
	return r.fromCluster(r.cmd.Context(), options)
}

func (r *run) includes(namespace string) bool {
	return r.namespace == "" || namespace == "" || namespace == r.namespace
}

func (r *run) where(d *causes.Diagnosis) string {
	switch {
	case r.namespace != "":
		return "namespace " + r.namespace
	case d.Dump:
		return "the files"
	}
	return "any namespace"
}

func (r *run) fromFiles(options evidence.Options) (*causes.Diagnosis, error) {
	s, err := why.Load(r.cmd, r.conn, *r.files)
	if err != nil {
		return nil, err
	}
	r.namespace = s.Namespace
	if asked := r.conn.NamespaceFlag(); asked != "" && !r.conn.AllNamespaces {
		if s.Namespace != "" && s.Namespace != asked {
			return nil, fmt.Errorf("the snapshot is of namespace %s, not %s", s.Namespace, asked)
		}
		r.namespace = asked
	}
	d, err := causes.New(s, options)
	isThere := func(o *graph.Object) bool { return capi.NamespaceOf(o.GroupResource(), &o.Meta) == r.namespace }
	if err == nil && s.Dump && r.namespace != "" && !slices.ContainsFunc(d.Objects, isThere) {
		return nil, fmt.Errorf("the files have nothing in namespace %s", r.namespace)
	}
	return d, err
}

// fromCluster reads the kinds of Cluster API and its providers, and the kinds that the rules name.
func (r *run) fromCluster(ctx context.Context, options evidence.Options) (*causes.Diagnosis, error) {
	session, err := r.conn.Open()
	if err != nil {
		return nil, err
	}
	// A scan holds the metadata of a whole fleet until it ends. With Go's default, it would take twice that much memory.
	debug.SetGCPercent(50)
	session.PageSize = r.pageSize
	r.namespace = session.Namespace
	collector := why.Collector(ctx, session)
	for _, rule := range session.Rules.Named {
		if err := collector.Ask(ctx, rule.GroupResource()); err != nil {
			session.Note("%v", err)
		}
	}
	collector.IncludeLiveRisks, collector.SkipBlockers = true, r.isGlance
	collector.Keep = func(t capi.Type, o *capi.Record) bool {
		return len(causes.Lacks(session.Rules.Named, t.GroupResource(), o)) > 0
	}
	s, err := collector.Read(ctx, collect.Scope{Namespace: session.Namespace})
	if err != nil {
		return nil, err
	}
	// Whether an injected finalizer is missing depends on the version of Cluster API.
	if slices.ContainsFunc(session.Rules.Named, func(rule *policy.Rule) bool { return rule.Inject }) {
		collector.ReadManagers(ctx, s)
	}
	d, err := causes.New(s, options)
	if err != nil || r.isGlance {
		return d, err
	}
	collector.Search(ctx, s, leaks.Unreferenced(d.Graph))
	return d, context.Cause(ctx)
}

// unknownScope makes the answer incomplete if a missing finalizer could not be told from one that no rule wants.
func unknownScope(d *causes.Diagnosis) []graph.Unread {
	if failure := d.Namespaces.Failure(); failure != nil && !d.Rules.Namespaces.Empty() {
		return []graph.Unread{{What: "the namespaces in which the rules apply", Error: failure.Error}}
	}
	return nil
}

func (r *run) print(d *causes.Diagnosis, all []Finding, young []*graph.Object) error {
	out := r.cmd.OutOrStdout()
	if *r.conn.Format == output.JSON {
		report := Report{Items: all, NotRead: append(d.Unread(), unknownScope(d)...), WentWithout: d.Unseen()}
		for _, o := range young {
			report.TooYoung = append(report.TooYoung, o.ID())
		}
		return output.PrintJSON(out, report, "  ")
	}
	if *r.conn.Format == output.Table {
		return output.Print(out, output.Table, Columns, slices.DeleteFunc(slices.Clone(all), func(f Finding) bool {
			return f.Problem == Stuck && !f.Blocker && !f.isContainer()
		}))
	}
	for _, f := range all {
		if f.Problem == Stuck && !f.Blocker {
			continue
		}
		if _, err := fmt.Fprintln(out, text.Safe(f.arg())); err != nil {
			return err
		}
	}
	return nil
}

func (f Finding) isContainer() bool {
	return capi.Type{Group: f.Group, Resource: f.Resource}.IsContainer()
}

func (r *run) advise(d *causes.Diagnosis, all []Finding, young []*graph.Object, templates leaks.Verdict) {
	for _, note := range append(templates.Withheld, templates.Unsearched) {
		if note != "" {
			r.conn.Note("%s", note)
		}
	}
	for _, o := range young[:min(len(young), few)] {
		r.conn.Note("%s", describeYoung(d, o))
	}
	if len(young) > few {
		r.conn.Note("so have %d more; -o json has each", len(young)-few)
	}
	where, flags := r.where(d), []string{"-A"}
	if r.namespace != "" {
		flags = []string{"-n", r.namespace}
	}
	if i := slices.IndexFunc(all, func(f Finding) bool { return f.Blocker }); i >= 0 {
		r.conn.Note("why gives the way out of each stuck deletion, as in: %s", d.Shell.Own(r.whyArgs(all[i].arg(), all[i].Namespace)...))
	}
	if slices.ContainsFunc(all, func(f Finding) bool { return f.Problem == Leaked }) {
		r.conn.Note("to delete leaked templates, run: %s", d.Shell.Own(append([]string{"cleanup", "--backup=templates.yaml"}, flags...)...))
	}
	_, presence := d.NamespaceNamed(r.namespace)
	switch {
	case len(all) > 0 || len(d.Unread()) > 0 || unknownScope(d) != nil:
	case len(d.Objects) == 0 && presence == graph.Absent:
		r.conn.Note("there is no %s", where)
	case len(young) > 0:
		r.cmd.PrintErrf("Nothing in %s counts as stuck yet. topology-guard why explains any deletion, however young.\n", text.Safe(where))
	case templates.Withheld != nil:
		r.cmd.PrintErrf("Nothing is missing or stuck in %s.\n", text.Safe(where))
	default:
		r.cmd.PrintErrf("Nothing is missing, stuck or leaked in %s.\n", text.Safe(where))
	}
}

func (r *run) whyArgs(object, namespace string) []string {
	args := []string{"why", object}
	if namespace != "" {
		args = append(args, "-n", namespace)
	}
	for _, file := range *r.files {
		args = append(args, "-f", file)
	}
	return args
}
