package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const fieldManager = "topology-guard-release"

var (
	errGone    = errors.New("it has finished by itself")
	errChanged = errors.New("it has changed since it was judged")
	// errNoReply marks a write that may have been stored.
	errNoReply = errors.New("no clear reply came, so it may have been released")
)

// apply makes the write under an optimistic lock, and returns the finalizers that are left. A blocker must be as
// it was judged. An object that the user named is locked only so that a finalizer that has gone does not return.
func (r *run) apply(ctx context.Context, s Step) (left []string, err error) {
	// An interrupt must not cut off a write that may be stored, or its outcome would go untold.
	ctx = context.WithoutCancel(ctx)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := r.current(ctx, s)
		if err != nil {
			return err
		}
		if left = without(current.Finalizers, s.Finalizers); len(left) == len(current.Finalizers) {
			return errGone
		}
		if err := r.ledger.announce(s); err != nil {
			return fmt.Errorf("it was not released, as what it leaves behind could not be printed: %w", err)
		}
		return r.patch(ctx, s, current, left)
	})
	if s.Cause != nil && apierrors.IsConflict(err) {
		return nil, errChanged
	}
	return left, err
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), sets.New(some...).Has)
}

func (r *run) objects(s Step) metadata.ResourceInterface {
	return r.Metadata.Resource(s.API().GroupVersionResource).Namespace(s.Meta.Namespace)
}

// current returns the object's metadata, unless it is no longer what the step was planned for.
func (r *run) current(ctx context.Context, s Step) (*metav1.ObjectMeta, error) {
	obj, err := r.objects(s).Get(ctx, s.Meta.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, errGone
	case err != nil:
		return nil, err
	case obj.UID != s.Meta.UID:
		return nil, errors.New("the object was replaced by another of the same name; nothing was released")
	case s.Cause == nil:
		return &obj.ObjectMeta, nil
	case obj.ResourceVersion != s.Meta.ResourceVersion && !r.hasOnlyFailedAgain(ctx, s, &obj.ObjectMeta):
		return nil, errChanged
	}
	return &obj.ObjectMeta, r.checkCluster(ctx, s)
}

// hasOnlyFailedAgain reports whether all that has changed is the status of a blocker whose controller keeps failing.
func (r *run) hasOnlyFailedAgain(ctx context.Context, s Step, current *metav1.ObjectMeta) bool {
	now, judged := capi.FromMeta(current).Meta, s.Meta
	now.ResourceVersion = judged.ResourceVersion
	if !s.KeepsFailing || !equality.Semantic.DeepEqual(now, judged) {
		return false
	}
	if s.IsTimed { // The user has given up, whatever the failure.
		return true
	}
	whole, _ := r.Record(ctx, *s.Type, s.Meta.Namespace, s.Meta.Name) // If it cannot be read, it is judged again.
	return whole != nil && len(failingIn(s.State)) > 0 && slices.Equal(failingIn(whole.State), failingIn(s.State))
}

func failingIn(state capi.State) (reasons []string) {
	for _, c := range state.Conditions {
		if c.Fails() {
			reasons = append(reasons, c.Type+" "+c.Reason)
		}
	}
	return reasons
}

// checkCluster covers what the lock cannot: a Cluster that was paused, or that came back, since the reading.
func (r *run) checkCluster(ctx context.Context, s Step) error {
	if s.ClusterType == nil {
		return nil
	}
	cluster, err := collect.Get(ctx, r.Cluster, *s.ClusterType, s.Meta.Namespace, s.Cluster)
	if apierrors.IsForbidden(err) { // A role that may only list has read it a moment ago.
		return nil
	}
	if cluster != nil && (cluster.Object.Paused || s.Cause.Reason == causes.ClusterGone) {
		return errChanged
	}
	return err
}

func (r *run) patch(ctx context.Context, s Step, current *metav1.ObjectMeta, left []string) error {
	reason := r.reason
	if reason == current.Annotations[policy.ReleaseAnnotation] { // The annotation counts only when it changes.
		reason += " (again at " + time.Now().UTC().Format(time.RFC3339) + ")"
	}
	borrowed := without(capi.IDs(s.Orphans), slices.Concat(s.ProviderIDs, s.Holdings))
	options := metav1.PatchOptions{FieldManager: fieldManager, DryRun: r.consent.DryRunOption()}
	_, err := r.objects(s).Patch(ctx, s.Meta.Name, types.MergePatchType, review.FinalizersPatch(current, left, reason, borrowed...), options)
	switch {
	case err == nil:
		return nil
	case apierrors.IsInvalid(err):
		return cmp.Or(r.checkRoom(s, current.Annotations, reason), err)
	case isNamespaceGone(err):
		return fmt.Errorf("its namespace, %s, was forced out. Kubernetes lets nobody change it until that exists again, so first run: %s",
			s.Meta.Namespace, r.Kubectl("create", "namespace", s.Meta.Namespace))
	case isRefusal(err) || r.consent.DryRun:
		return err
	}
	return r.afterLostReply(ctx, s, err)
}

func isNamespaceGone(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// isRefusal reports whether the write is known not to be stored. "Not found" may be the answer to its own second try.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsNotFound(err) || status.ErrStatus.Code == http.StatusRequestTimeout {
		return false
	}
	_, byWebhook := capi.ReadRefusal(err.Error())
	return byWebhook || status.ErrStatus.Code < http.StatusInternalServerError
}

// afterLostReply looks whether the write was stored. If it has not been, it still may be.
func (r *run) afterLostReply(ctx context.Context, s Step, lost error) error {
	obj, err := r.objects(s).Get(ctx, s.Meta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (obj.UID != s.Meta.UID || !sets.New(obj.Finalizers...).HasAny(s.Finalizers...)) {
		return nil
	}
	return fmt.Errorf("%w: %w", errNoReply, lost)
}

func (r *run) checkRoom(s Step, annotations map[string]string, reason string) error {
	with := map[string]string{}
	maps.Copy(with, annotations)
	with[policy.ReleaseAnnotation] = reason
	if apivalidation.ValidateAnnotationsSize(with) == nil {
		return nil
	}
	largest := slices.MaxFunc(slices.Collect(maps.Keys(with)), func(a, b string) int { return len(with[a]) - len(with[b]) })
	if largest == policy.ReleaseAnnotation {
		return errors.New("the reason is too long for an annotation")
	}
	return fmt.Errorf("its annotations leave no room for the reason. To drop the largest, of %d KiB, first run: %s",
		len(with[largest])>>10, r.Kubectl(slices.Concat([]string{"annotate"}, s.Args(), []string{largest + "-"})...))
}
