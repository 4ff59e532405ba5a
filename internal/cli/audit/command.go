package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// decisions starts with the three that answer a strip.
var decisions = []string{
	string(policy.Restored), string(policy.Denied), string(policy.Released),
	string(policy.Injected), string(audit.Backfilled), string(audit.Cleared),
}

// NewCommand returns the audit command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [FILE...]",
		Short: "Show who stripped what, from the service's logs",
		Long:  "Show who stripped what, how often, and with which field manager. With no file, or with -, read standard input.",
		Example: `  kubectl logs -n topology-guard -l app.kubernetes.io/name=topology-guard --tail=-1 --prefix | topology-guard audit
  topology-guard audit --since=24h --decision=denied -n prod a.log b.log
  topology-guard audit --user=alice --records a.log`,
	}
	var filter Filter
	format, flags := output.AddFlag(cmd), cmd.Flags()
	since := flags.String("since", "", "only records newer than a duration (90m, 7d), a date (2006-01-02, UTC) or an RFC 3339 time")
	picked := flags.StringSlice("decision", decisions[:3], "only these decisions")
	output.Complete(cmd, "decision", func() []string { return decisions })
	flags.StringVar(&filter.User, "user", "", "only this user")
	flags.StringVarP(&filter.Namespace, "namespace", "n", "", "only this namespace")
	everywhere := flags.BoolP("all-namespaces", "A", false, "every namespace, which is the default")
	flags.BoolVar(&filter.DryRuns, "dry-runs", false, "count dry runs too")
	raw := flags.Bool("records", false, "print each record as a line of JSON, in place of the summary")

	cmd.RunE = func(cmd *cobra.Command, files []string) (err error) {
		if filter.Since, err = parseSince(*since); err != nil {
			return err
		}
		for _, decision := range *picked {
			if !slices.Contains(decisions, decision) {
				return fmt.Errorf("--decision: %q is not one of %q", decision, decisions)
			}
			filter.Decisions = append(filter.Decisions, policy.Decision(decision))
		}
		if *everywhere {
			filter.Namespace = ""
		}
		if len(files) == 0 {
			if term.IsTerminal(int(os.Stdin.Fd())) {
				return errors.New("name a log file, or pipe one in")
			}
			files = []string{"-"}
		}

		tally, matched := Tally{}, 0
		visit := func(r audit.Record) error {
			matched++
			if *raw {
				return output.PrintJSON(cmd.OutOrStdout(), r, "")
			}
			tally.Add(r)
			return nil
		}
		var records, unreadable int
		for _, file := range files {
			log, err := openLog(cmd.Context(), file)
			if err != nil {
				return err
			}
			found, lost, err := filter.Read(log, visit)
			if err := errors.Join(err, log.Close()); err != nil {
				return err
			}
			records, unreadable = records+found, unreadable+lost
		}
		if !*raw {
			err = output.Print(cmd.OutOrStdout(), *format, Columns, tally.Sorted())
		}
		cmd.PrintErrf("%d of %d audit records matched; %d lines could not be read\n", matched, records, unreadable)
		return err
	}
	return cmd
}

// openLog ends standard input at Ctrl-C, so that the summary of a kubectl logs --follow is still printed.
func openLog(ctx context.Context, file string) (io.ReadCloser, error) {
	if file != "-" {
		return os.Open(file)
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.Close() })
	go func() {
		_, err := io.Copy(writer, os.Stdin)
		writer.CloseWithError(err)
	}()
	return reader, nil
}

func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	if age, err := model.ParseDuration(text); err == nil { // It knows days and weeks.
		return time.Now().Add(-time.Duration(age)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if since, err := time.Parse(layout, text); err == nil {
			return since, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since: %q is not a duration, a date or an RFC 3339 time", text)
}
