package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

const (
	// poll is how often the objects are read while a run waits for the deletion to move on. The evidence is read when they have
	// changed, or after refresh.
	poll    = 500 * time.Millisecond
	refresh = 5 * time.Second
	// maxTries is how often an object is judged again because it changed before the write.
	maxTries = 5
)

// rounds is a run with --blockers.
type rounds struct {
	*run
	collector *collect.Collector
	scope     collect.Scope
	planner   *Planner

	// root is the object of the first reading, and round the last reading.
	root  *graph.Object
	round Round
	// progress is how far the deletion has come, and changed when that last changed.
	progress map[types.UID]stage
	changed  time.Time
	hasMoved bool
	tries    map[types.UID]int
}

func (r *run) releaseBlockers(ctx context.Context, named kube.Named, patience evidence.Patience) error {
	collector, scope, err := why.Prepare(ctx, r.Session, named)
	if err != nil {
		return err
	}
	b := &rounds{
		run: r, collector: collector, scope: scope, tries: map[types.UID]int{},
		planner: NewPlanner(Options{Options: evidence.Options{Patience: patience, Shell: r.Shell}, Settle: r.settle}),
	}
	if err := b.read(ctx); err != nil {
		return err
	}
	b.root = b.round.Tree.Root
	if err := why.NotFound(b.round.Tree); err != nil { // A run that is repeated must not fail.
		r.Note("%v", err)
		return nil
	}
	for {
		if over, err := b.act(ctx); over || err != nil {
			return err
		}
		if err := b.read(ctx); err != nil {
			return err
		}
	}
}

func (b *rounds) read(ctx context.Context) error {
	b.scope.Also = b.planner.Scope
	s, err := b.collector.Read(ctx, b.scope)
	if err != nil {
		return err
	}
	if b.round, err = b.planner.Next(s); err != nil {
		return err
	}
	if dropped := b.round.Dropped; len(dropped) > 0 {
		b.Note("leaving %s, as %s", text.List(graph.Names(dropped), 3), b.planner.Left[dropped[0].Meta.UID].Reason)
	}
	if now := progress(b.round.Tree, func(*graph.Object) bool { return true }); !maps.Equal(now, b.progress) {
		b.hasMoved = b.progress != nil
		b.progress, b.changed = now, time.Now()
	}
	return nil
}

// stage is how far one object has come.
type stage struct {
	isTerminating bool
	finalizers    string
}

// progress has the stage of each object beneath the root that has a finalizer.
func progress(t *graph.Tree, counts func(*graph.Object) bool) map[types.UID]stage {
	stages := map[types.UID]stage{}
	for _, o := range append([]*graph.Object{t.Root}, t.Beneath...) {
		if len(o.Meta.Finalizers) > 0 && counts(o) {
			stages[o.Meta.UID] = stage{o.Terminating(), strings.Join(o.Meta.Finalizers, " ")}
		}
	}
	return stages
}

// act does what the last reading calls for, and reports whether the run is over.
func (b *rounds) act(ctx context.Context) (over bool, err error) {
	round, tree := b.round, b.round.Tree
	quiet := time.Since(b.changed)
	switch {
	case !tree.Gone && tree.Root.Meta.UID != b.root.Meta.UID:
		b.Note("%s is gone, and another of that name has taken its place", b.root)
		return true, nil
	case round.Done:
		b.Note("%s", finished(tree))
		return true, b.incomplete()
	case b.consent.DryRun:
		return true, b.rehearse(ctx)
	case len(round.Due) > 0:
		b.write(ctx, round.Due)
		return false, context.Cause(ctx)
	case len(round.Unshown) > 0 && (!b.hasMoved || quiet >= b.planner.quietTime()): // Most new blockers go at once, with no question.
		return false, b.ask(ctx, round.WithFollowing(round.Unshown))
	case len(round.Unasked) > 0:
		b.retry(ctx, round.Unasked)
		return false, context.Cause(ctx)
	case !round.Next.IsZero():
		return false, sleep(ctx, min(round.Next.Sub(round.Diagnosis.Now), refresh))
	}
	patience := b.planner.quietTime()
	if round.Fresh && len(round.Unshown) == 0 {
		patience = retryInterval
	}
	if len(round.Unshown) > 0 || quiet < patience && (b.hasMoved || tree.Gone) {
		return false, b.await(ctx, patience-quiet)
	}
	return true, b.leave()
}

// leave says why the rest stays, and how to go on.
func (b *rounds) leave() error {
	d, tree := b.round.Diagnosis, b.round.Tree
	b.cmd.PrintErr("\n", why.Text(d, tree), "\n")
	hasCommand := func(o *graph.Object) bool { return new(d.Cause(o)).OffersGivingUp() }
	if !slices.ContainsFunc(tree.Blockers(), hasCommand) {
		b.Note("if it still sticks after that, this goes on with the whole deletion: %s", d.GiveUpCommand(tree.Root))
	}
	return cmp.Or(b.incomplete(), errors.New("nothing that is left may be released this way; see above for what to do"))
}

func (b *rounds) incomplete() error { return why.Incomplete(b.round.Diagnosis.Graph, b.Note) }

func (b *rounds) rehearse(ctx context.Context) error {
	steps := b.round.Unshown
	if len(steps) == 0 {
		return b.leave()
	}
	if err := b.ask(ctx, b.round.WithFollowing(steps)); err != nil {
		return err
	}
	b.write(ctx, steps)
	b.Note("a real run first watches %s for %s, and releases only what keeps failing. It then goes on with those that follow",
		text.Count(len(steps), "blocker"), b.settle)
	return b.incomplete()
}

func (b *rounds) ask(ctx context.Context, steps []Step) error {
	if tree := b.round.Tree; !tree.Gone && !tree.Root.Terminating() {
		b.cmd.PrintErrf("%s is LIVE, and stays. This releases only what is being deleted beneath it.\n", tree.Root)
	}
	if err := b.agree(ctx, steps); err != nil {
		return err
	}
	b.planner.Agreed(steps)
	return nil
}

func (b *rounds) write(ctx context.Context, steps []Step) {
	done, changed, failed := b.carryOut(ctx, steps)
	for _, s := range done {
		b.planner.Released(s)
	}
	for _, s := range changed {
		b.tries[s.Meta.UID]++
		if b.tries[s.Meta.UID] == maxTries {
			b.fail(s.String(), errors.New("it kept changing, so its controller may be at work; nothing was released"))
			failed = append(failed, s)
		}
	}
	for _, s := range failed {
		b.planner.Leave(s.Object, causes.Left{Reason: "the write failed"})
	}
	b.changed = time.Now()
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return context.Cause(ctx)
}

// await returns when the deletion has moved on, or the time is up.
func (b *rounds) await(ctx context.Context, limit time.Duration) error {
	isPolled := func(o *graph.Object) bool { return o.Role != capi.Other }
	before := progress(b.round.Tree, isPolled)
	timeUp := time.After(min(limit, refresh))
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timeUp:
			return nil
		case <-time.After(poll):
		}
		s, err := b.collector.Objects(ctx, b.scope)
		if err != nil || !maps.Equal(before, progress(graph.New(s).Tree(b.planner.Scope), isPolled)) {
			return err
		}
	}
}

func finished(t *graph.Tree) string {
	switch {
	case !t.Gone:
		return fmt.Sprintf("%s is not being deleted, and no deletion beneath it was found waiting", t.Root)
	case len(t.Beneath) > 0:
		return fmt.Sprintf("%s is gone. It left %s that no deletion waits for, which why lists", t.Root, text.Count(len(t.Beneath), "object"))
	}
	return t.Root.String() + " is gone"
}
