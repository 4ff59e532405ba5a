package release

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/text"
)

// retriesAtOnce is enough to ask 500 blockers within seconds.
const retriesAtOnce = 16

// retry asks the blockers' controllers to try again, all together.
func (b *rounds) retry(ctx context.Context, steps []Step) {
	b.Note("asking the controllers of %s to try again, and watching for %s", text.Count(len(steps), "blocker"), b.settle)
	retries, failures := make([]causes.Retry, len(steps)), make([]error, len(steps))
	var writes errgroup.Group
	writes.SetLimit(retriesAtOnce)
	for i, s := range steps {
		writes.Go(func() error {
			at := b.collector.Now()
			failures[i] = b.annotate(ctx, s, at)
			retries[i] = causes.Retry{At: at, Failed: failures[i] != nil, Before: b.round.Diagnosis}
			return nil
		})
	}
	_ = writes.Wait() // Each failure is in the list.
	var unasked []string
	for i, s := range steps {
		b.memory.Asked(s.Object, retries[i])
		if failures[i] != nil {
			unasked = append(unasked, s.String())
		}
	}
	if unasked != nil {
		b.Note("the retry of %s was not made, and so proves nothing: %v", text.List(unasked, 3), cmp.Or(failures...))
	}
}

func (b *rounds) annotate(ctx context.Context, s Step, at time.Time) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, causes.RetryAnnotation, at.Format(time.RFC3339Nano))
	_, err := b.objects(s).Patch(ctx, s.Meta.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if apierrors.IsNotFound(err) && !isNamespaceGone(err) {
		return nil
	}
	return err
}
