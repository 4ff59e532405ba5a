package why

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// StuckAfter is the flag of that name.
type StuckAfter struct {
	cmd   *cobra.Command
	value time.Duration
}

// AddStuckAfter adds it to a command.
func AddStuckAfter(cmd *cobra.Command, shown time.Duration, usage string) *StuckAfter {
	f := &StuckAfter{cmd: cmd}
	cmd.Flags().DurationVar(&f.value, "stuck-after", shown, usage)
	return f
}

// Patience makes time a ground only if the flag was given.
func (f *StuckAfter) Patience() (evidence.Patience, error) {
	switch {
	case f.value < 0:
		return evidence.Patience{}, errors.New("--stuck-after must not be negative")
	case f.cmd.Flags().Changed("stuck-after"):
		return evidence.StuckAfter(f.value), nil
	}
	return evidence.DefaultPatience, nil
}

// AddFiles adds -f.
func AddFiles(cmd *cobra.Command) *[]string {
	const usage = "answer with no cluster, from what why --save or kubectl get -o yaml wrote: a file, a folder, or -"
	return cmd.Flags().StringArrayP("filename", "f", nil, usage)
}

// Load reads the files. The rules of --config take the place of any rules in them.
func Load(cmd *cobra.Command, conn *connection.Flags, files []string) (*snapshot.Snapshot, error) {
	s, err := snapshot.Load(cmd.InOrStdin(), files...)
	if err != nil || conn.ConfigFile == "" {
		return s, err
	}
	rules, _, err := config.Lenient.LoadText(conn.ConfigFile)
	s.Guard = snapshot.Read(snapshot.Guard{Config: rules})
	return s, err
}

// Collector returns a collector that puts the session's rules in its snapshots.
func Collector(ctx context.Context, s *connection.Session) *collect.Collector {
	guard := snapshot.Guard{Config: s.RulesText}
	if s.Installed != nil {
		guard.Installed = shell.ForSetValues(&s.Installed.Validating.ObjectMeta)
	}
	return collect.New(ctx, s.Cluster, snapshot.From(guard, s.RulesErr))
}

// Incomplete tells the user what was not read, and returns an error if the answer may lack something for it.
func Incomplete(g *graph.Graph, note func(format string, args ...any), more ...graph.Unread) error {
	for _, u := range g.Unseen() {
		if !u.IsRoutine {
			note("went without %s: %s", u.What, u.Error)
		}
	}
	var all []string
	for _, u := range append(g.Unread(), more...) {
		note("could not read %s: %s", u.What, u.Error)
		all = append(all, u.What)
	}
	if all == nil {
		return nil
	}
	return fmt.Errorf("the answer is incomplete, as this was not read: %s", text.List(all, 5))
}
