// Package cleanup deletes the templates that have leaked.
package cleanup

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

type run struct {
	*connection.Session
	collector *collect.Collector
	cmd       *cobra.Command
	consent   *output.Consent
	olderThan time.Duration
	backup    string
}

// NewCommand returns the cleanup command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Delete leaked templates",
		Long:  "Delete the topology-owned templates to which nothing refers. It shows its plan, and checks again before it deletes.",
		Example: `  topology-guard cleanup -A --dry-run
  topology-guard cleanup -n prod --backup=templates.yaml`,
		Args: cobra.NoArgs,
	}
	conn := connection.AddFlags(cmd)
	conn.AddAllNamespaces(cmd)
	r := &run{cmd: cmd, consent: output.AddConsent(cmd)}
	cmd.Flags().DurationVar(&r.olderThan, "older-than", time.Hour, "spare younger templates, as Cluster API creates one before what uses it")
	cmd.Flags().StringVar(&r.backup, "backup", "", "first write the templates to this new file, which kubectl create -f restores")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if r.olderThan < 0 {
			return errors.New("--older-than must not be negative")
		}
		var err error
		if r.Session, err = conn.Open(); err != nil {
			return err
		}
		r.RulesErr = nil // The rules play no part.
		r.collector = why.Collector(cmd.Context(), r.Session)
		results, err := r.cleanUp(cmd.Context())
		return cmp.Or(output.Print(cmd.OutOrStdout(), *conn.Format, []string{"namespace", "template", "result"}, results), err)
	}
	return cmd
}

// Result is what became of one template.
type Result struct {
	graph.ID
	// Result is deleted, terminating, kept or failed.
	Result  string `json:"result"`
	Message string `json:"message,omitempty"` // Why it was not deleted.
	DryRun  bool   `json:"dryRun"`            // Nothing was deleted.
}

// Cells implements output.Row.
func (r Result) Cells() []string {
	if r.Message != "" {
		r.Result += ": " + r.Message
	} else if r.DryRun {
		r.Result += " (dry run)"
	}
	return []string{r.Namespace, r.Kind + "/" + r.Name, r.Result}
}
