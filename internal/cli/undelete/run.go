package undelete

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// run is one use of the command.
type run struct {
	cmd                 *cobra.Command
	conn                *connection.Flags
	consent             *output.Consent
	reason, journalPath string
	namespace, name     string

	api *kube.Cluster
	// kinds are all the namespaced kinds, once they have been discovered.
	kinds   []capi.Type
	journal *journal
	report  Report
}

func (r *run) connect() (err error) {
	r.conn.QPS = -1 // The number of writes at once is the limit.
	r.api, r.namespace, err = r.conn.Connect()
	r.report = Report{Namespace: r.namespace, Name: r.name, Result: Unfinished, DryRun: r.consent.DryRun}
	return err
}

func (r *run) undelete(ctx context.Context) error {
	found, err := r.halt(ctx)
	if err != nil {
		return err
	}
	mark := found.markOf(r.name)
	if mark == "" {
		return r.nothingToTakeBack(found)
	}
	// A missing reason is no ground to let the deletion go on, so the pause has come first.
	if reason := strings.TrimSpace(r.reason); reason == "" || policy.IsPlaceholder(reason) {
		return errors.New("--reason is required: say in your own words why the delete is taken back")
	}
	if found, err = r.agreeOnPlan(ctx, mark, found); err != nil || r.consent.DryRun {
		return err
	}
	w := &writer{run: r, mark: mark, inventory: found}
	if err := w.replaceAll(ctx); err != nil {
		return err
	}
	if w.inventory, err = r.read(ctx); err != nil {
		return err
	}
	return w.finish(ctx)
}

// halt pauses the Cluster, and returns a reading from after its controllers have stopped.
func (r *run) halt(ctx context.Context) (*inventory, error) {
	isDeleted, err := r.pause(ctx)
	if err == nil && r.kinds == nil {
		err = r.discover(ctx)
	}
	if err == nil && isDeleted && r.report.Paused {
		err = r.awaitQuiet(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r.read(ctx)
}

// pause pauses the Cluster if it is being deleted, and reports whether it is. The mark of a move stops no controller.
func (r *run) pause(ctx context.Context) (isDeleted bool, _ error) {
	resource, err := r.api.Find(ctx, capi.Clusters)
	if err != nil {
		return false, err
	}
	cluster, err := r.api.Record(ctx, capi.TypeOfResource(resource), r.namespace, r.name)
	if cluster == nil || err != nil {
		return false, err
	}
	r.report.Paused = cluster.Paused
	if !cluster.Terminating() || cluster.Paused || r.consent.DryRun {
		return cluster.Terminating(), nil
	}
	o := graph.NewObject(new(capi.TypeOfResource(resource)), cluster)
	if _, err := r.patch(ctx, o, pauseCluster(), forReal); err != nil {
		return true, fmt.Errorf("the Cluster could not be paused, and ITS DELETION GOES ON: %w", err)
	}
	r.report.Paused = true
	r.cmd.PrintErrf("%s is paused, which halts its deletion.\n", o)
	return true, nil
}

func (r *run) nothingToTakeBack(found *inventory) error {
	if cluster := found.cluster(r.name); cluster != nil {
		r.report.Result = Live
		return r.accept(plan{isMoving: isMoving(found, cluster)})
	}
	r.report.Result = Gone
	return fmt.Errorf("there is no Cluster %s in namespace %s, and a delete that has finished cannot be taken back. "+
		"To see whether it has left anything, run: %s", r.name, r.namespace, r.own("why"))
}

// agreeOnPlan returns a reading that came after the user's consent, and that loses no more than they were shown.
func (r *run) agreeOnPlan(ctx context.Context, mark string, found *inventory) (*inventory, error) {
	if err := r.openJournal(mark, found); err != nil {
		return nil, err
	}
	var agreed []string
	for isFirst := true; ; isFirst = false {
		found.addReleased(r.journal.Objects)
		p := newPlan(found, r.name)
		if err := r.accept(p); err != nil {
			return nil, err
		}
		if !isFirst && sets.New(agreed...).HasAll(graph.Names(p.lost)...) {
			return found, nil
		}
		if err := r.showPlan(p); err != nil {
			return nil, err
		}
		if err := (&writer{run: r, mark: mark, inventory: found}).rehearse(ctx); err != nil {
			return nil, fmt.Errorf("a dry run has failed, so this run has replaced nothing: %w", err)
		}
		if r.consent.DryRun {
			r.report.Result = Planned
			return found, nil
		}
		if err := r.consent.Ask(ctx, "Take the delete of Cluster "+r.name+" back?"); err != nil {
			r.report.Result = Declined
			return nil, err
		}
		agreed = graph.Names(p.lost)
		var err error
		if found, err = r.readAgain(ctx); err != nil {
			return nil, err
		}
	}
}

// readAgain allows for a Cluster that was unpaused while the user was being asked.
func (r *run) readAgain(ctx context.Context) (*inventory, error) {
	found, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	if cluster := found.cluster(r.name); cluster != nil && cluster.Terminating() && !cluster.Paused {
		return r.halt(ctx)
	}
	return found, nil
}

// accept puts a plan in the report, and fails if it cannot be carried out.
func (r *run) accept(p plan) error {
	r.report.describe(p)
	switch {
	case p.isMoving:
		r.report.Result = Moving
		return fmt.Errorf("a clusterctl move of this Cluster has not finished, and the target may be running its machines. "+
			"Do not unpause it here. For the way on, run: %s", r.own("why"))
	case p.tooLate != "":
		r.report.Result = TooLate
		return errors.New("the delete cannot be taken back, as " + p.tooLate)
	}
	return nil
}

// own returns a command of ours on the Cluster.
func (r *run) own(command string, flags ...string) string {
	return r.conn.Shell().Own(append([]string{command, "cluster/" + r.name, "-n", r.namespace}, flags...)...)
}
