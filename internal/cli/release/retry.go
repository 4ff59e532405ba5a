package release

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/text"
)

// retriesAtOnce is enough to ask 500 blockers within seconds.
const retriesAtOnce = 16

// retry asks the blockers' controllers to try again, all together.
func (b *rounds) retry(ctx context.Context, steps []Step) {
	failures := make([]error, len(steps))
	var writes errgroup.Group
	writes.SetLimit(retriesAtOnce)
	for i, s := range steps {
		writes.Go(func() error {
			failures[i] = b.annotate(ctx, s, b.collector.Now())
			return nil
		})
	}
	_ = writes.Wait() // Each failure is in the list.
	now := b.collector.Now()
	for i, s := range steps {
		b.planner.Asked(s, now, b.round.Diagnosis, failures[i])
	}
	b.Note("asked the controllers of %s to try again. %s", text.Count(len(steps), "blocker"), b.timeLeft(now))
}

func (b *rounds) timeLeft(now time.Time) string {
	left := b.planner.Ends().Sub(now).Round(time.Second)
	if left <= 0 {
		return "That was the last time"
	}
	return fmt.Sprintf("Watching for %s more; Ctrl-C ends that, and releases nothing", left)
}

func (b *rounds) annotate(ctx context.Context, s Step, at time.Time) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, evidence.RetryAnnotation, at.Format(time.RFC3339Nano))
	_, err := b.objects(s).Patch(ctx, s.Meta.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if apierrors.IsNotFound(err) && !isNamespaceGone(err) {
		return nil
	}
	return err
}
