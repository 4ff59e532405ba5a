package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// decisions are the values of --decision. The decisions on a strip or a delete come first.
var decisions = []string{
	string(policy.Restored), string(policy.Denied), string(policy.Released),
	string(audit.Deleted), string(audit.Unprotected),
	string(policy.Injected), string(audit.Backfilled), string(audit.Cleared),
}

// byDefault is how many of the decisions, from the first, the summary counts when --decision is not given.
const byDefault = 5

// run is one use of the command.
type run struct {
	Filter
	cmd     *cobra.Command
	format  *output.Format
	raw     bool
	tally   Tally
	history history

	matched, records, unreadable int
}

// NewCommand returns the audit command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [FILE...]",
		Short: "Show who removed or deleted what, when and why, from the service's logs",
		Long: "Show who removed what, when and why. It finds the records in whatever a log tool has saved.\n" +
			"With no file it reads standard input, or on a terminal the installed pods' logs.",
		Example: `  topology-guard audit --since=24h
  topology-guard audit --name=prod-md-0-x7k2p -n prod
  topology-guard audit --resource=awsmachines --until=2026-01-02 export.json 0.log.gz`,
	}
	r, flags := &run{cmd: cmd, format: output.AddFlag(cmd)}, cmd.Flags()
	since := flags.String("since", "", "only records newer than a duration (90m, 7d), a date (2006-01-02, UTC) or an RFC 3339 time")
	until := flags.String("until", "", "only records older than that; a date means the start of its day")
	picked := flags.StringSlice("decision", decisions[:byDefault], "only these decisions; with --name the default is all")
	output.Complete(cmd, "decision", func() []string { return decisions })
	flags.StringVar(&r.User, "user", "", "only this user")
	flags.StringVar(&r.Name, "name", "", "print the history of the objects of this name, in place of the summary")
	flags.StringVar(&r.Resource, "resource", "", "only this resource or kind, as in machinesets or AWSMachine")
	flags.StringVarP(&r.Namespace, "namespace", "n", "", "only this namespace")
	everywhere := flags.BoolP("all-namespaces", "A", false, "every namespace, which is the default")
	flags.BoolVar(&r.DryRuns, "dry-runs", false, "count dry runs too")
	flags.BoolVar(&r.raw, "records", false, "print each record as a line of JSON, in place of the summary")
	fromPods := flags.Bool("from-pods", false, "read the installed pods' logs, even with no terminal")
	conn := connection.AddReachFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, files []string) (err error) {
		if r.Name != "" && !flags.Changed("decision") {
			*picked = decisions
		}
		if err := r.parse(*since, *until, *picked); err != nil {
			return err
		}
		if *everywhere {
			r.Namespace = ""
		}
		r.tally = Tally{ForPeople: *r.format == output.Table, Fold: r.User == ""}
		switch {
		case len(files) > 0 && *fromPods:
			return errors.New("--from-pods takes no file")
		case len(files) > 0:
			err = r.readFiles(cmd.Context(), files)
		case *fromPods || term.IsTerminal(int(os.Stdin.Fd())):
			err = r.readPods(cmd.Context(), conn)
		default:
			err = r.readFiles(cmd.Context(), []string{"-"})
		}
		if err != nil && r.records == 0 {
			return err
		}
		return errors.Join(r.print(), err)
	}
	return cmd
}

func (r *run) parse(since, until string, picked []string) (err error) {
	if r.Since, err = parseTime("--since", since); err != nil {
		return err
	}
	if r.Until, err = parseTime("--until", until); err != nil {
		return err
	}
	if !r.Until.IsZero() && !r.Since.Before(r.Until) {
		return errors.New("--since must be before --until")
	}
	for _, decision := range picked {
		if !slices.Contains(decisions, decision) {
			return fmt.Errorf("--decision: %q is not one of %q", decision, decisions)
		}
		r.Decisions = append(r.Decisions, policy.Decision(decision))
	}
	return nil
}

func (r *run) note(format string, args ...any) {
	r.cmd.PrintErrln("note:", text.Safe(fmt.Sprintf(format, args...)))
}

// read takes in the records of one log, and returns how many it has.
func (r *run) read(log io.Reader) (int, error) {
	reader := audit.NewReader(log)
	found, err := r.Read(reader, func(record audit.Record) error {
		r.matched++
		switch {
		case r.Name != "":
			r.history.add(record)
		case r.raw:
			return output.PrintJSON(r.cmd.OutOrStdout(), record, "")
		default:
			r.tally.Add(record)
		}
		return nil
	})
	r.records += found
	r.unreadable += reader.Unreadable()
	if fault := reader.Fault(); fault != nil && reader.Unreadable() > 0 {
		r.note("a record could not be read, as %v", fault)
	}
	return found, err
}

func (r *run) print() (err error) {
	out := r.cmd.OutOrStdout()
	switch {
	case r.Name != "" && r.raw:
		for _, e := range r.history.sorted() {
			err = cmp.Or(err, output.PrintJSON(out, e, ""))
		}
	case r.Name != "":
		err = output.Print(out, *r.format, historyColumns, r.history.sorted())
	case !r.raw:
		err = output.Print(out, *r.format, Columns, r.tally.Sorted())
	}
	orphans := r.tally.Orphans()
	if *r.format == output.Table {
		err = cmp.Or(err, output.List(out, "These removals skipped a cleanup, and so may have left behind", orphans))
	}
	if len(orphans) > 0 {
		r.note("before you delete what was left behind, check that its Cluster has not moved to another management cluster")
	}
	if r.tally.Unlisted > 0 {
		r.note("%d provider IDs are left out; --records has them all", r.tally.Unlisted)
	}
	if r.history.dropped > 0 {
		r.note("the oldest %d records are left out; --until shows them", r.history.dropped)
	}
	if r.tally.Overflowed {
		r.note("there were too many groups to hold, so <others> counts the rest; narrow it with a filter")
	}
	r.cmd.PrintErrf("%d of %d audit records matched; %d lines could not be read\n", r.matched, r.records, r.unreadable)
	return err
}
