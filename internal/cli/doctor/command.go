package doctor

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/config"
)

// NewCommand returns the doctor command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check an installation, or a cluster before one",
		Long: "Check an installation, and print the fix beside each failure. With none installed, check the cluster as a preflight.\n" +
			"It changes nothing, and exits non-zero if a check fails. It counts objects in every namespace unless -n names one.",
		Example: `  topology-guard doctor
  topology-guard doctor --context=management -o json
  topology-guard doctor --probe-watch -n scratch`,
		Args: cobra.NoArgs,
	}
	conn := connection.AddFlags(cmd)
	conn.AddAllNamespaces(cmd)
	probe := cmd.Flags().Bool("probe-watch", false, "create and delete a ConfigMap, to test the versions in DELETED events")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, namespace, err := conn.Connect()
		if err != nil {
			return err
		}
		o := Options{Installation: conn.Installation, Shell: conn.Shell()}
		if !conn.AllNamespaces {
			o.Namespace = conn.NamespaceFlag()
		}
		if *probe {
			o.ProbeNamespace = namespace
		}
		if conn.ConfigFile != "" {
			if o.Config, err = config.Lenient.Load(conn.ConfigFile); err != nil {
				return err
			}
		}
		results := Run(cmd.Context(), c, o)
		if err := output.Print(cmd.OutOrStdout(), *conn.Format, Columns, results); err != nil {
			return err
		}
		if slices.ContainsFunc(results, func(r Result) bool { return r.Status == Failed }) {
			return errors.New("some checks failed")
		}
		return nil
	}
	return cmd
}
