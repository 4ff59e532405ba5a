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

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

const (
	// poll is how often the objects are read while a run waits. The evidence is read only when they have changed, or
	// after refresh.
	poll    = 500 * time.Millisecond
	refresh = 5 * time.Second
	// maxTries is how often an object is judged again because it changed before the write.
	maxTries = 5
	// longThought is how long the user may take to agree before the answers are too old, and the controllers are asked again.
	longThought = 10 * time.Second
)

// rounds is a run with --blockers.
type rounds struct {
	*run
	collector *collect.Collector
	scope     collect.Scope
	options   Options
	memory    Memory

	// root is the object of the first reading, and round the last reading.
	root  *graph.Object
	round Round
	// held is the progress of the deletion, and changed when that last changed.
	held     map[types.UID]string
	changed  time.Time
	hasMoved bool
	// agreed has what the user was shown of each step that they agreed to.
	agreed map[types.UID]string
	tries  map[types.UID]int
}

func (r *run) releaseBlockers(ctx context.Context, named kube.Named, patience causes.Patience) error {
	collector, scope, err := why.Prepare(ctx, r.Session, named)
	if err != nil {
		return err
	}
	b := &rounds{
		run: r, collector: collector, scope: scope, agreed: map[types.UID]string{}, tries: map[types.UID]int{},
		options: Options{Options: causes.Options{Patience: patience, Shell: r.Shell}, Settle: r.settle},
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
	b.scope.Also = b.memory.Scope
	s, err := b.collector.Read(ctx, b.scope)
	if err != nil {
		return err
	}
	if b.round, b.memory, err = Next(s, b.options, b.memory); err != nil {
		return err
	}
	if held := progress(b.round.Tree, func(*graph.Object) bool { return true }); !maps.Equal(held, b.held) {
		b.hasMoved = b.held != nil
		b.held, b.changed = held, time.Now()
	}
	return nil
}

// progress has the finalizers that are left beneath the root.
func progress(t *graph.Tree, counts func(*graph.Object) bool) map[types.UID]string {
	held := map[types.UID]string{}
	for _, o := range append([]*graph.Object{t.Root}, t.Beneath...) {
		if len(o.Meta.Finalizers) > 0 && counts(o) {
			held[o.Meta.UID] = fmt.Sprint(o.Terminating(), o.Meta.Finalizers)
		}
	}
	return held
}

// act does what the last reading calls for, and reports whether the run is over.
func (b *rounds) act(ctx context.Context) (over bool, err error) {
	round, tree := b.round, b.round.Tree
	switch {
	case !tree.Gone && tree.Root.Meta.UID != b.root.Meta.UID:
		b.Note("%s is gone, and another of that name has taken its place", b.root)
		return true, nil
	case round.Done:
		b.Note("%s", finished(tree))
		return true, b.incomplete()
	case b.consent.DryRun:
		return true, b.rehearse(ctx)
	case b.allAgreed(round.Due):
		b.write(ctx, round.Due)
		return false, context.Cause(ctx)
	case len(round.Unasked) > 0:
		b.retry(ctx, round.Unasked)
		return false, context.Cause(ctx)
	case len(round.Soon) > 0: // The others wait too, so that the user is asked once.
		return false, b.await(ctx, round.Next.Sub(round.Diagnosis.Now))
	case len(round.Due) > 0: // Much may change while the user thinks, so the write waits for the next reading.
		return false, b.ask(ctx, round.Due)
	}
	patience := b.settle
	if round.Fresh {
		patience = b.options.Horizon()
	}
	if left := patience - time.Since(b.changed); left > 0 && (b.hasMoved || tree.Gone) {
		return false, b.await(ctx, left)
	}
	return true, b.leave()
}

func (b *rounds) leave() error {
	b.cmd.PrintErr("\n", why.Text(b.round.Diagnosis, b.round.Tree), "\n")
	return cmp.Or(b.incomplete(), errors.New("nothing that is left may be released this way; see above for what to do"))
}

func (b *rounds) incomplete() error { return why.Incomplete(b.round.Diagnosis.Graph, b.Note) }

func (b *rounds) rehearse(ctx context.Context) error {
	if unasked := len(b.round.Unasked); unasked > 0 {
		b.Note("a real run asks the controllers of %s to try again, and goes by their answers", text.Count(unasked, "blocker"))
	}
	steps := b.round.Hoped()
	if len(steps) == 0 {
		return b.leave()
	}
	if err := b.ask(ctx, steps); err != nil {
		return err
	}
	b.write(ctx, steps)
	b.Note("it would release these if the answers are as before, and go on with the blockers that follow")
	return b.incomplete()
}

func terms(s Step) string { return fmt.Sprint(s.Finalizers, s.Orphans, s.Cause.Reason) }

func (b *rounds) allAgreed(steps []Step) bool {
	return len(steps) > 0 && !slices.ContainsFunc(steps, func(s Step) bool { return b.agreed[s.Meta.UID] != terms(s) })
}

func (b *rounds) ask(ctx context.Context, steps []Step) error {
	if tree := b.round.Tree; !tree.Gone && !tree.Root.Terminating() {
		b.cmd.PrintErrf("%s is LIVE, and stays. This releases only what is being deleted beneath it.\n", tree.Root)
	}
	asked := time.Now()
	if err := b.agree(ctx, steps); err != nil {
		return err
	}
	for _, s := range steps {
		if time.Since(asked) > longThought {
			b.memory.Forget(s.Object)
		}
		b.agreed[s.Meta.UID] = terms(s)
	}
	return nil
}

func (b *rounds) write(ctx context.Context, steps []Step) {
	changed, failed := b.carryOut(ctx, steps)
	for _, s := range changed {
		b.tries[s.Meta.UID]++
		if b.tries[s.Meta.UID] == maxTries {
			b.fail(s.String(), errors.New("it kept changing, so its controller may be at work; nothing was released"))
			failed = append(failed, s)
		}
	}
	for _, s := range failed {
		b.memory.Failed.Insert(s.Meta.UID)
	}
	b.changed = time.Now()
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
		if err != nil || !maps.Equal(before, progress(graph.New(s).Tree(b.memory.Scope), isPolled)) {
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
