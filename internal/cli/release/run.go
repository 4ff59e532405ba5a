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
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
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
	// surroundings are Cluster API's objects, once a release by name has needed them. They are nil if some could not be read.
	surroundings func() *graph.Graph
}

func (r *run) fail(what string, err error) {
	r.failures = append(r.failures, fmt.Errorf("%s: %w", what, err))
}

// planned is a step as the plan shows it.
type planned struct {
	Step
	follows bool
}

var planColumns = []string{"namespace", "object", "finalizers to release", "may orphan", "state"}

// Cells implements output.Row.
func (p planned) Cells() []string {
	state := "LIVE"
	switch {
	case p.Cause != nil:
		state = p.Cause.Message
	case p.follows:
		state = "Later, if it cannot finish either"
	case p.Terminating():
		state = "terminating"
	}
	return []string{p.Meta.Namespace, p.String(), text.List(p.Finalizers, 3), text.List(capi.DescribeAll(p.AtRisk), 3), state}
}

// agree shows a plan, and asks.
func (r *run) agree(ctx context.Context, steps []Step) error {
	var rows []planned
	var taken, collected []string
	for _, s := range steps {
		row := planned{s, r.blockers && s.Cause == nil}
		rows = append(rows, row)
		if !row.follows {
			taken = append(taken, graph.Names(s.Taken())...)
			collected = append(collected, graph.Names(s.Collected())...)
		}
	}
	if err := output.Print(r.cmd.ErrOrStderr(), output.Table, planColumns, rows); err != nil {
		return err
	}
	if len(collected) > 0 {
		r.cmd.PrintErrf("The garbage collector then deletes what they own, which is live: %s\n",
			text.List(append(taken, without(collected, taken)...), 20))
	}
	if slices.ContainsFunc(steps, func(s Step) bool { return s.Caveat == MayHaveMoved && len(s.Orphans) > 0 }) {
		r.cmd.PrintErrln(causes.MayHaveMoved + ".")
	}
	question := "Release " + text.Count(len(steps), "object") + ", and skip the cleanup?"
	if r.blockers {
		question = fmt.Sprintf("Watch for %s, and then release those of these that cannot finish?", r.settle)
	}
	return r.consent.Ask(ctx, question)
}

// carryOut makes the writes, and goes on after a failure. A step that has changed must be judged again.
func (r *run) carryOut(ctx context.Context, steps []Step) (done, changed, failed []Step) {
	for i, s := range steps {
		if ctx.Err() != nil {
			break
		}
		if i > 0 && i%100 == 0 {
			r.cmd.PrintErrf("releasing: %d of %d\n", i, len(steps))
		}
		left, err := r.apply(ctx, s)
		if errors.Is(err, errNoReply) {
			r.ledger.confirm(s, ReplyLost)
		} else if err != nil {
			r.ledger.withdraw(s)
		}
		switch {
		case err == nil:
			r.done(s, left, len(steps) == 1)
			done = append(done, s)
		case errors.Is(err, errGone):
			r.Note("%s: %v", s, err)
			done = append(done, s)
		case errors.Is(err, errChanged):
			r.Note("%s: %v", s, err)
			changed = append(changed, s)
		default:
			r.fail(s.String(), err)
			failed = append(failed, s)
		}
	}
	return done, changed, failed
}

func (r *run) done(s Step, left []string, isAlone bool) {
	r.ledger.released = append(r.ledger.released, r.describe(s)...)
	r.ledger.confirm(s, s.Caveat)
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
