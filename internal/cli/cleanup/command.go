// Package cleanup deletes the templates that have leaked.
package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/consent"
	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/text"
)

type run struct {
	*graph.Reader
	cmd       *cobra.Command
	consent   *consent.Flags
	olderThan time.Duration
	backup    string
}

// NewCommand returns the cleanup command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Delete leaked templates",
		Long:  "Delete the topology-owned templates to which nothing refers. It shows its plan, and checks each again just before it goes.",
		Example: `  topology-guard cleanup -A --dry-run
  topology-guard cleanup -n prod --backup=templates.yaml`,
		Args: cobra.NoArgs,
	}
	conn := connection.AddFlags(cmd)
	conn.AddAllNamespaces(cmd)
	r := &run{cmd: cmd, consent: consent.AddFlags(cmd)}
	cmd.Flags().DurationVar(&r.olderThan, "older-than", time.Hour, "spare younger templates, as Cluster API creates one before what uses it")
	cmd.Flags().StringVar(&r.backup, "backup", "", "first write the templates to this new file, which kubectl create -f restores")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if r.olderThan < 0 {
			return errors.New("--older-than must not be negative")
		}
		session, err := conn.Open()
		if err != nil {
			return err
		}
		session.RulesErr = nil // The rules play no part.
		if r.Reader, err = graph.NewReader(cmd.Context(), session, graph.DefaultStuckAfter); err != nil {
			return err
		}
		results, err := r.cleanUp(cmd.Context())
		return cmp.Or(output.Print(cmd.OutOrStdout(), *conn.Format, []string{"namespace", "template", "result"}, results), err)
	}
	return cmd
}

// Result is what became of one template.
type Result struct {
	graph.ID
	// Result is deleted, kept or failed.
	Result  string `json:"result"`
	Message string `json:"message,omitempty"`
	DryRun  bool   `json:"dryRun"`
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

type planned struct{ *graph.Object }

func (p planned) Cells() []string {
	return []string{p.Meta.Namespace, p.String(), p.Cluster, duration.HumanDuration(time.Since(p.Since()))}
}

func (r *run) cleanUp(ctx context.Context) (results []Result, err error) {
	g, err := r.Read(ctx, r.Namespace)
	if err != nil {
		return nil, err
	}
	leaked, withheld := g.Leaks(r.olderThan)
	for _, note := range withheld {
		r.Note("%s", note)
	}
	if leaked == nil {
		if withheld == nil && g.Unread == nil {
			r.Note("no template has leaked in %s", cmp.Or(r.Namespace, "any namespace"))
		}
		return nil, g.Incomplete()
	}
	if err := r.prepare(ctx, leaked); err != nil {
		return nil, err
	}
	failures := 0
	for i, o := range leaked {
		if ctx.Err() != nil {
			break
		}
		if i > 0 && i%10 == 0 {
			r.cmd.PrintErrf("deleting: %d of %d\n", i, len(leaked))
		}
		result := Result{ID: o.ID(), Result: "deleted", DryRun: r.consent.DryRun}
		if err := r.delete(ctx, o); errors.Is(err, errChanged) {
			result.Result, result.Message = "kept", err.Error()
		} else if err != nil {
			result.Result, result.Message = "failed", text.Line(err.Error(), 400)
			failures++
		}
		results = append(results, result)
	}
	if failures > 0 {
		err = fmt.Errorf("%s could not be deleted; the command can be repeated", text.Count(failures, "template"))
	}
	return results, cmp.Or(context.Cause(ctx), err, g.Incomplete())
}

// prepare gets the user's consent, and then writes the backup.
func (r *run) prepare(ctx context.Context, leaked []*graph.Object) error {
	var plan []planned
	for _, o := range leaked {
		plan = append(plan, planned{o})
	}
	if err := output.Print(r.cmd.ErrOrStderr(), output.Table, []string{"namespace", "template to delete", "cluster", "age"}, plan); err != nil {
		return err
	}
	if err := r.consent.Ask(ctx, "Delete "+text.Count(len(plan), "template")+"?"); err != nil || r.backup == "" || r.consent.DryRun {
		return err
	}
	if err := r.writeBackup(ctx, leaked); err != nil {
		return fmt.Errorf("--backup: %w; nothing was deleted", err)
	}
	r.Note("to undo this, run: %s", r.Kubectl("create", "-f", r.backup))
	return nil
}

var errChanged = errors.New("it has changed, or is no longer known to be unused")

// delete reads the namespace again. The preconditions make sure that what goes is what was planned, and backed up.
func (r *run) delete(ctx context.Context, o *graph.Object) error {
	g, err := r.Read(ctx, o.Meta.Namespace)
	if err != nil {
		return err
	}
	if leaked, _ := g.Leaks(r.olderThan); !slices.ContainsFunc(leaked, func(now *graph.Object) bool { return now.Meta.UID == o.Meta.UID }) {
		return cmp.Or(g.Incomplete(), errChanged)
	}
	err = r.Metadata.Resource(o.GroupVersionResource).Namespace(o.Meta.Namespace).Delete(context.WithoutCancel(ctx), o.Meta.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &o.Meta.UID, ResourceVersion: &o.Meta.ResourceVersion}, DryRun: r.consent.DryRunOption(),
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errChanged
	}
	return err
}
