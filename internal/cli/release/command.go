package release

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
)

// NewCommand returns the release command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release KIND/NAME --reason=TEXT",
		Short: "Remove an object's protected finalizers, with a stated reason",
		Long: "Remove an object's protected finalizers, and so skip their cleanup. Other finalizers stay.\n" +
			"It needs the RBAC verb release on <resource>/finalizers, and works while the service is down.",
		Example: `  topology-guard release machineset/prod-md-0-x7k2p -n prod --reason="Cluster was removed by hand" --dry-run
  topology-guard release md/prod-md-0 -n prod --reason="provider account closed"`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var req Request
	conn := connection.AddFlags(cmd)
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why the cleanup may be skipped; it goes into the audit log (required)")
	cmd.Flags().StringVar(&req.Rule, "rule", "", "release this rule's finalizers alone")
	cmd.Flags().StringSliceVar(&req.Finalizers, "finalizer", nil, "release these finalizers alone, or with '*' all that a rule protects")
	dryRun := cmd.Flags().String("dry-run", "none", "ask the server, but store nothing; kubectl's =server and =client do the same")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		req.Kind, req.Name, _ = strings.Cut(strings.Join(args, "/"), "/")
		req.DryRun = slices.Contains([]string{"server", "client", "true"}, *dryRun)
		switch {
		case req.Kind == "" || req.Name == "" || strings.Contains(req.Name, "/"):
			return errors.New("name one object, as KIND/NAME")
		case strings.TrimSpace(req.Reason) == "":
			return errors.New("--reason is required: say why the cleanup may be skipped")
		case !req.DryRun && *dryRun != "none" && *dryRun != "false":
			return errors.New("--dry-run must be server, client or none")
		}
		c, namespace, err := conn.Connect()
		if err != nil {
			return err
		}
		config, err := conn.Rules(cmd, c)
		if err != nil {
			return err
		}
		req.Namespace = namespace
		released, err := Run(cmd.Context(), c, config.Rules, req)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(released, func(r Released) bool { return r.Returns }) {
			cmd.PrintErrln("note: the object is live and in scope, so the finalizer will be added again. Delete the object first.")
		}
		if req.DryRun {
			cmd.PrintErrln("note: this was a dry run, and nothing was changed")
		}
		return output.Print(cmd.OutOrStdout(), *conn.Format, Columns, released)
	}
	return cmd
}
