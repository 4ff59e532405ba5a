package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/text"
)

// poll is how often the namespace is read again.
const poll = 500 * time.Millisecond

// rounds is what a run with --blockers remembers from one reading to the next.
type rounds struct {
	// scope holds the objects with finalizers that have been beneath the root. Their owners may go before they do.
	scope sets.Set[types.UID]
	// ripe says when each blocker has had its time to finish by itself.
	ripe   map[types.UID]time.Time
	failed sets.Set[types.UID]
	// held has the finalizers that were left at the last reading, and changed when that last changed.
	held    map[types.UID]string
	changed time.Time
}

func (r *run) releaseBlockers(ctx context.Context, named cluster.Named) error {
	reader, err := graph.NewReader(ctx, r.Session, r.stuckAfter)
	if err != nil {
		return err
	}
	root, err := reader.Root(ctx, named)
	if err != nil {
		return err
	}
	state := rounds{scope: sets.New[types.UID](), failed: sets.New[types.UID]()}
	r.provided = sets.New[string]()
	for first := true; ; first = false {
		t, err := reader.Tree(ctx, root, state.scope)
		if err != nil {
			return err
		}
		if first {
			root = t.Root
			if err := why.NotFound(t); err != nil { // A run that is repeated must not fail.
				r.Note("%v", err)
				return nil
			}
		} else if !t.Gone && t.Root.Meta.UID != root.Meta.UID {
			r.Note("%s is gone, and another of that name has taken its place", root)
			return nil
		}
		plan, pending := r.nextRound(&state, t, first)
		switch {
		case len(t.Paths) == 0 && (!t.Gone || len(state.held) == 0):
			r.Note("%s", finished(t))
			return t.Incomplete()
		case pending: // The others wait too, so that the user is asked once.
		case plan != nil:
			if err := r.agree(ctx, plan); err != nil {
				return err
			}
			if plan, err = r.stillDue(ctx, &state, reader, root, plan); err != nil {
				return err
			}
			for _, s := range r.carryOut(ctx, plan) {
				state.failed.Insert(s.Meta.UID)
			}
			if state.changed = time.Now(); r.consent.DryRun {
				r.Note("a real run goes on with the blockers that follow these")
				return t.Incomplete()
			}
		case first && !t.Gone, r.consent.DryRun, time.Since(state.changed) > r.settle:
			r.cmd.PrintErr("\n", why.Text(t), "\n")
			return cmp.Or(t.Incomplete(), errors.New("nothing that is left may be released this way; see above for what to do"))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(poll):
		}
	}
}

// nextRound returns the blockers to release now, and whether others are still given time.
func (r *run) nextRound(state *rounds, t *graph.Tree, first bool) (plan []step, pending bool) {
	held := map[types.UID]string{}
	for _, o := range append(t.Beneath, t.Root) {
		if o.Group != clusterapi.Group {
			r.provided.Insert(o.ProviderIDs...)
		}
		if len(o.Meta.Finalizers) > 0 {
			state.scope.Insert(o.Meta.UID)
			held[o.Meta.UID] = fmt.Sprint(o.Terminating(), o.Meta.Finalizers)
		}
	}
	if !maps.Equal(held, state.held) {
		state.held, state.changed = held, time.Now()
	}

	ripe, fresh := map[types.UID]time.Time{}, 0
	for _, path := range t.Paths {
		o := path.Blocker()
		cause, at := t.Cause(o), state.ripe[o.Meta.UID]
		if at.IsZero() {
			if at = o.Since().Add(r.settle); !first {
				at = time.Now().Add(r.settle)
				fresh++
			}
		}
		switch ripe[o.Meta.UID] = at; {
		case cause.Releasable == nil || state.failed.Has(o.Meta.UID):
		case cause.Reason != graph.ClusterGone && time.Now().Before(at) && !r.consent.DryRun:
			pending = true
		default:
			plan = append(plan, step{o, cause.Releasable, t.ProviderIDs(o), cause.Message})
		}
	}
	if state.ripe = ripe; pending && (first || fresh > 0) {
		r.Note("giving %s up to %s to finish", text.Count(len(ripe)-len(plan), "blocker"), r.settle)
	}
	return plan, pending
}

// stillDue reads again, since much may have changed while the user thought.
func (r *run) stillDue(ctx context.Context, state *rounds, reader *graph.Reader, root *graph.Object, plan []step) ([]step, error) {
	t, err := reader.Tree(ctx, root, state.scope)
	if err != nil {
		return nil, err
	}
	due := sets.New[types.UID]()
	for _, path := range t.Paths {
		if t.Cause(path.Blocker()).Releasable != nil {
			due.Insert(path.Blocker().Meta.UID)
		}
	}
	return slices.DeleteFunc(plan, func(s step) bool { return !due.Has(s.Meta.UID) }), nil
}

func finished(t *graph.Tree) string {
	switch {
	case !t.Gone:
		return fmt.Sprintf("%s is not being deleted, and no deletion beneath it was found waiting", t.Root)
	case len(t.Beneath) > 0:
		return fmt.Sprintf("%s is gone. It left %s with no finalizer, which why lists", t.Root, text.Count(len(t.Beneath), "object"))
	}
	return t.Root.String() + " is gone"
}
