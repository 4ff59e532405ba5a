package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/doctor"
	"github.com/topology-guard/topology-guard/internal/output"
)

func newDoctor() *cobra.Command {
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
	conn := newConnection(cmd)
	conn.addAllNamespaces(cmd)
	probe := cmd.Flags().Bool("probe-watch", false, "create and delete a ConfigMap, to test the versions in DELETED events")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, namespace, err := conn.connect()
		if err != nil {
			return err
		}
		o := doctor.Options{Installation: conn.installation}
		if !conn.allNamespaces {
			o.Namespace = conn.overrides.Context.Namespace
		}
		if *probe {
			o.ProbeNamespace = namespace
		}
		if conn.configFile != "" {
			if o.Config, err = config.Load(conn.configFile); err != nil {
				return err
			}
		}
		results := doctor.Run(cmd.Context(), c, o)
		if err := output.Print(cmd.OutOrStdout(), *conn.format, doctor.Columns, results); err != nil {
			return err
		}
		if slices.ContainsFunc(results, func(r doctor.Result) bool { return r.Status == doctor.Failed }) {
			return errors.New("some checks failed")
		}
		return nil
	}
	return cmd
}
