package scan

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/config"
)

// NewCommand returns the scan command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "List missing finalizers, stuck deletions and leaked templates",
		Long:  "List objects that miss their finalizer, objects stuck terminating and why, and leaked templates. It changes nothing.",
		Example: `  topology-guard scan -A
  topology-guard scan -n prod --stuck-after=1m -o json`,
		Args: cobra.NoArgs,
	}
	o := Options{Note: func(note string) { cmd.PrintErrln("note:", note) }}
	conn := connection.AddFlags(cmd)
	conn.AddAllNamespaces(cmd)
	cmd.Flags().DurationVar(&o.StuckAfter, "stuck-after", 10*time.Minute, "how long a deletion may take, and a new template go unused, before it is listed")
	pageSize := cmd.Flags().Int64("chunk-size", 500, "how many objects to read in one request")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.StuckAfter < 0 || *pageSize < 1 {
			return errors.New("--stuck-after must not be negative, and --chunk-size must be at least 1")
		}
		c, namespace, err := conn.Connect()
		if err != nil {
			return err
		}
		everySecond := rate.Sometimes{Interval: time.Second}
		c.PageSize, c.Progress = *pageSize, func(resource schema.GroupResource, read int) {
			everySecond.Do(func() { cmd.PrintErrf("reading %s: %d so far\n", resource, read) })
		}
		where := "any namespace"
		if !conn.AllNamespaces {
			o.Namespace, where = namespace, "namespace "+namespace
		}
		if o.Config, err = conn.Rules(cmd, c); errors.Is(err, cluster.ErrNotInstalled) {
			o.Note(err.Error() + "; using the default rules")
			o.Config, err = config.Load("")
		}
		if err != nil {
			return err
		}
		findings, err := Run(cmd.Context(), c, o)
		if err != nil {
			return err
		}
		if len(findings) == 0 {
			cmd.PrintErrf("Nothing is missing, stuck or leaked in %s.\n", where)
		}
		return output.Print(cmd.OutOrStdout(), *conn.Format, Columns, findings)
	}
	return cmd
}
