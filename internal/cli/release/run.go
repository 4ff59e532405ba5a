package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/consent"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/text"
)

// run is one use of the command.
type run struct {
	*connection.Session
	options
	cmd     *cobra.Command
	consent *consent.Flags
	format  output.Format

	released []Released
	// orphans need deleting by hand.
	orphans []string
	// provided are the machines that a provider's object was seen to hold. Releasing their Machine orphans nothing.
	provided sets.Set[string]
	failures []error
}

func (r *run) fail(what string, err error) {
	r.failures = append(r.failures, fmt.Errorf("%s: %w", what, err))
}

// agree shows a plan, and asks.
func (r *run) agree(ctx context.Context, plan []step) error {
	if err := output.Print(r.cmd.ErrOrStderr(), output.Table, planColumns, plan); err != nil {
		return err
	}
	return r.consent.Ask(ctx, "Release "+text.Count(len(plan), "object")+", and skip the cleanup?")
}

// carryOut goes on after a failure, and returns the steps that met one.
func (r *run) carryOut(ctx context.Context, plan []step) (failed []step) {
	for i, s := range plan {
		if ctx.Err() != nil {
			break
		}
		if i > 0 && i%100 == 0 {
			r.cmd.PrintErrf("releasing: %d of %d\n", i, len(plan))
		}
		left, err := r.apply(ctx, s)
		if errors.Is(err, errGone) {
			r.Note("%s: %v", s, err)
			continue
		} else if err != nil {
			r.fail(s.String(), err)
			failed = append(failed, s)
			continue
		}
		r.released = append(r.released, r.describe(s)...)
		for _, id := range s.ProviderIDs {
			// The machine of an object that was being moved is the target's now.
			if s.Terminating() && !metav1.HasAnnotation(s.Meta, clusterapi.MoveAnnotation) && (s.Group != clusterapi.Group || !r.provided.Has(id)) {
				r.orphans = append(r.orphans, id)
			}
		}
		switch {
		case !s.Terminating():
			r.Note("WARNING: %s is not being deleted, so this frees nothing, and a later deletion may skip its cleanup", s)
		case len(left) > 0 && len(plan) == 1 && !r.blockers:
			r.Note("%s still waits for %s. To see why, run: %s", s, text.List(left, 3), r.Own(append([]string{"why"}, s.Args()...)...))
		}
	}
	return failed
}

// finish prints what was done, however the run ended.
func (r *run) finish(stopped error) error {
	if slices.ContainsFunc(r.released, func(one Released) bool { return one.Returns }) {
		r.Note("a live object is in a rule's scope, so its finalizer will be added again. Delete the object first.")
	}
	if r.RulesErr != nil && r.released != nil {
		r.Note("went by the default rules, as the installed ones could not be read: %v", r.RulesErr)
	}
	if r.Installed != nil && slices.ContainsFunc(r.released, func(one Released) bool { return one.Rule == "" }) {
		r.Note("no rule protects some of these finalizers, so their release has no audit line")
	}
	errs := []error{cmp.Or(stopped, context.Cause(r.cmd.Context())), r.print()}
	if r.consent.DryRun && r.released != nil {
		r.Note("this was a dry run, and nothing was changed")
	}
	if len(r.failures) == 1 {
		return errors.Join(append(errs, r.failures...)...)
	}
	for _, failure := range r.failures {
		r.cmd.PrintErrln("failed:", text.Line(failure.Error(), 2000))
	}
	if r.failures != nil {
		errs = append(errs, fmt.Errorf("%d failed; the command can be repeated", len(r.failures)))
	}
	return errors.Join(errs...)
}

func (r *run) print() error {
	out, orphans := r.cmd.OutOrStdout(), sets.List(sets.New(r.orphans...))
	if r.format == output.JSON {
		return output.PrintJSON(out, struct {
			Items   []Released `json:"items"`
			Orphans []string   `json:"deleteByHand"`
		}{append([]Released{}, r.released...), orphans}, "  ")
	}
	if err := output.Print(out, r.format, Columns, r.released); err != nil || len(orphans) == 0 {
		return err
	}
	for i, id := range orphans {
		orphans[i] = text.Safe(id)
	}
	heading := map[bool]string{false: "Nothing will delete these machines now. Delete them by hand", true: "These machines would need deleting by hand"}
	_, err := fmt.Fprintf(out, "\n%s:\n  %s\n", heading[r.consent.DryRun], strings.Join(orphans, "\n  "))
	return err
}
