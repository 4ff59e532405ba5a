package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// run is one use of the command.
type run struct {
	*connection.Session
	options
	cmd     *cobra.Command
	consent *output.Consent

	ledger   *ledger
	failures []error
	// parts has the provider's cluster and the control plane of each Cluster that has been looked up.
	parts map[capi.Reference][]*capi.Object
}

func (r *run) fail(what string, err error) {
	r.failures = append(r.failures, fmt.Errorf("%s: %w", what, err))
}

// planned is a step as the plan shows it.
type planned struct{ Step }

var planColumns = []string{"namespace", "object", "finalizers to release", "may orphan", "state"}

// Cells implements output.Row.
func (p planned) Cells() []string {
	state := "LIVE"
	if p.Cause != nil {
		state = p.Cause.Message
	} else if p.Terminating() {
		state = "terminating"
	}
	return []string{p.Meta.Namespace, p.String(), text.List(p.Finalizers, 3), text.List(capi.DescribeAll(p.AtRisk), 3), state}
}

// agree shows a plan, and asks.
func (r *run) agree(ctx context.Context, steps []Step) error {
	var rows []planned
	var collected []string
	for _, s := range steps {
		rows = append(rows, planned{s})
		collected = append(collected, graph.Names(s.Collected())...)
	}
	if err := output.Print(r.cmd.ErrOrStderr(), output.Table, planColumns, rows); err != nil {
		return err
	}
	if len(collected) > 0 {
		r.cmd.PrintErrf("The garbage collector then deletes what they own, which is live: %s\n", text.List(collected, 20))
	}
	return r.consent.Ask(ctx, "Release "+text.Count(len(steps), "object")+", and skip the cleanup?")
}

// carryOut makes the writes, and goes on after a failure. It returns the steps that must be judged again, and the steps that failed.
func (r *run) carryOut(ctx context.Context, steps []Step) (changed, failed []Step) {
	for i, s := range steps {
		if ctx.Err() != nil {
			break
		}
		if i > 0 && i%100 == 0 {
			r.cmd.PrintErrf("releasing: %d of %d\n", i, len(steps))
		}
		left, err := r.apply(ctx, s)
		if errors.Is(err, errNoReply) {
			r.ledger.confirm(s, &r.ledger.unsure)
		} else if err != nil {
			r.ledger.withdraw(s)
		}
		switch {
		case err == nil:
			r.done(s, left, len(steps) == 1)
		case errors.Is(err, errGone):
			r.Note("%s: %v", s, err)
		case errors.Is(err, errChanged):
			r.Note("%s: %v", s, err)
			changed = append(changed, s)
		default:
			r.fail(s.String(), err)
			failed = append(failed, s)
		}
	}
	return changed, failed
}

func (r *run) done(s Step, left []string, isAlone bool) {
	r.ledger.released = append(r.ledger.released, r.describe(s)...)
	r.ledger.confirm(s, &r.ledger.orphans)
	switch {
	case !s.Terminating():
		r.Note("WARNING: %s is not being deleted, so this frees nothing, and a later deletion may skip its cleanup", s)
	case len(left) > 0 && isAlone && !r.blockers:
		r.Note("%s still waits for %s. To see why, run: %s", s, text.List(left, 3), r.Own(append([]string{"why"}, s.Args()...)...))
	}
}

// finish prints what was done, however the run ended.
func (r *run) finish(stopped error) error {
	released := r.ledger.released
	if slices.ContainsFunc(released, func(one Released) bool { return one.Returns }) {
		r.Note("a live object is in a rule's scope, so its finalizer will be added again. Delete the object first.")
	}
	if r.RulesErr != nil && released != nil {
		r.Note("went by the default rules, as the installed ones could not be read: %v", r.RulesErr)
	}
	if r.Installed != nil && slices.ContainsFunc(released, func(one Released) bool { return one.Rule == "" }) {
		r.Note("no rule protects some of these finalizers, so their release has no audit line")
	}
	errs := []error{cmp.Or(stopped, context.Cause(r.cmd.Context())), r.ledger.close()}
	if r.consent.DryRun && released != nil {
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
