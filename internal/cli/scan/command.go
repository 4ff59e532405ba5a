package scan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/text"
)

// NewCommand returns the scan command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "List missing finalizers, stuck deletions and leaked templates",
		Long:  "List objects that miss their finalizer, the blockers of stuck deletions, and leaked templates. It changes nothing.",
		Example: `  topology-guard scan -A
  topology-guard scan -n prod --stuck-after=1m -o json`,
		Args: cobra.NoArgs,
	}
	conn := connection.AddFlags(cmd, output.Name)
	conn.AddAllNamespaces(cmd)
	stuckAfter := cmd.Flags().Duration("stuck-after", graph.DefaultStuckAfter, "how long a deletion may take, and a new template go unused, before it is listed")
	pageSize := cmd.Flags().Int64("chunk-size", 500, "how many objects to read in one request")
	exitCode := cmd.Flags().Bool("exit-code", false, "exit with 2 if there are findings")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *pageSize < 1 {
			return errors.New("--chunk-size must be at least 1")
		}
		session, err := conn.Open()
		if err != nil {
			return err
		}
		session.PageSize = *pageSize
		reader, err := graph.NewReader(cmd.Context(), session, *stuckAfter)
		if err != nil {
			return err
		}
		g, err := read(cmd.Context(), reader)
		if err != nil {
			return err
		}
		findings := slices.Concat(missing(cmd.Context(), g), stuck(g))
		leaked, withheld := g.Leaks(*stuckAfter)
		for _, o := range leaked {
			findings = append(findings, newFinding(Leaked, o, graph.Cause{Reason: "unreferenced", Message: "nothing refers to it"}))
		}
		if err := printFindings(cmd, *conn.Format, g, findings); err != nil {
			return err
		}
		advise(cmd, g, findings, withheld)
		if err := g.Incomplete(); err != nil || len(findings) == 0 || !*exitCode {
			return err
		}
		return output.ExitError(2)
	}
	return cmd
}

func printFindings(cmd *cobra.Command, format output.Format, g *graph.Graph, findings []Finding) error {
	if format == output.JSON {
		return output.PrintJSON(cmd.OutOrStdout(), struct {
			Items   []Finding      `json:"items"`
			NotRead []graph.Unread `json:"notRead"`
		}{append([]Finding{}, findings...), append([]graph.Unread{}, g.Unread...)}, "  ")
	}
	rows := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Problem == Stuck && !f.Blocker })
	if format == output.Table {
		return output.Print(cmd.OutOrStdout(), format, Columns, rows)
	}
	for _, f := range rows {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), text.Safe(f.arg())); err != nil {
			return err
		}
	}
	return nil
}

func (f Finding) arg() string {
	return schema.GroupResource{Group: f.Group, Resource: f.Resource}.String() + "/" + f.Name
}

func advise(cmd *cobra.Command, g *graph.Graph, findings []Finding, withheld []string) {
	for _, note := range withheld {
		g.Note("%s", note)
	}
	where, flags := "any namespace", []string{"-A"}
	if g.Namespace != "" {
		where, flags = "namespace "+g.Namespace, []string{"-n", g.Namespace}
	}
	if i := slices.IndexFunc(findings, func(f Finding) bool { return f.Blocker }); i >= 0 {
		args := []string{"why", findings[i].arg()}
		if findings[i].Namespace != "" {
			args = append(args, "-n", findings[i].Namespace)
		}
		g.Note("why gives the way out of each stuck deletion, as in: %s", g.Own(args...))
	}
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Problem == Leaked }) {
		g.Note("to delete leaked templates, run: %s", g.Own(append([]string{"cleanup", "--backup=templates.yaml"}, flags...)...))
	}
	switch {
	case len(findings) > 0 || len(g.Unread) > 0:
	case len(g.Objects) == 0 && g.Namespace != "" && apierrors.IsNotFound(g.Get(cmd.Context(), client.ObjectKey{Name: g.Namespace}, &corev1.Namespace{})):
		g.Note("there is no %s", where)
	case withheld != nil:
		cmd.PrintErrf("Nothing is missing or stuck in %s.\n", text.Safe(where))
	default:
		cmd.PrintErrf("Nothing is missing, stuck or leaked in %s.\n", text.Safe(where))
	}
}
