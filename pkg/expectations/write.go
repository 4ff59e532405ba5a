package expectations

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/topology-guard/topology-guard/internal/receipt"
)

// As the API server expands a generateName.
const maxPrefix, suffixLength = 58, 5

// Create creates the child, and counts it as pending until Observe lists it or proves it gone. It sets the child's
// controller reference and the label topology-guard.io/expected, defaults its namespace to the owner's, and expands
// a generateName itself. In the rare case that the name is taken it returns AlreadyExists, and a requeue will do.
//
// After an error that leaves the outcome unknown, such as a timeout, the child still counts as pending. If a later
// GET does not find it, the next child with the same generateName takes its name, so that a request that lands late
// cannot add a duplicate.
func (t *Tracker[T]) Create(ctx context.Context, owner client.Object, child T, opts ...client.CreateOption) error {
	if child.GetName() == "" && child.GetGenerateName() == "" {
		return errors.New("expectations: the child needs a name or a generateName")
	}
	if child.GetNamespace() == "" {
		child.SetNamespace(owner.GetNamespace())
	}
	if err := controllerutil.SetControllerReference(owner, child, t.scheme); err != nil {
		return fmt.Errorf("expectations: %w", err)
	}
	labels := map[string]string{} // A copy: callers often share one map with a template or a selector.
	maps.Copy(labels, child.GetLabels())
	labels[receipt.ExpectedLabel] = "true"
	child.SetLabels(labels)
	if len(new(client.CreateOptions).ApplyOptions(opts).DryRun) > 0 {
		return t.writer.Create(ctx, child, opts...)
	}

	l, err := t.open(owner)
	if err != nil {
		return err
	}
	defer t.close(l)
	e := &entry{state: creating, key: client.ObjectKeyFromObject(child), prefix: child.GetGenerateName(), since: t.now()}
	generated := e.key.Name == ""
	var earlier *entry
	t.locked(func() {
		if earlier = l.takeAttempt(e); earlier != nil {
			e.key = earlier.key
		} else if generated {
			e.key.Name = e.prefix[:min(len(e.prefix), maxPrefix)] + rand.String(suffixLength)
		}
		l.entries = append(l.entries, e)
	})
	child.SetName(e.key.Name)

	err = errInterrupted
	defer t.locked(func() {
		switch {
		case err == nil:
			e.state, e.uid, e.version = pending, child.GetUID(), child.GetResourceVersion()
		case !refused(err):
			e.state = createUnsure
		case apierrors.IsAlreadyExists(err) && (generated || earlier != nil):
			// It may be this very child, from an earlier attempt or from one that client-go repeated by itself.
			e.state, e.cue = createUnsure, cueError
		case earlier != nil:
			*e = *earlier
		default:
			l.remove(e)
		}
		if e.cue == cueReceipt { // It overtook the reply.
			l.controller.wake(l.owner)
		}
	})
	err = t.writer.Create(ctx, child, opts...)
	return err
}

// Delete deletes a child that Observe listed, and keeps it out of View.Active while the cache still shows it alive.
// It deletes that very UID, and it is no error if the child is already gone.
func (t *Tracker[T]) Delete(ctx context.Context, owner client.Object, child T, opts ...client.DeleteOption) error {
	uid := child.GetUID()
	if uid == "" {
		return errors.New("expectations: the child has no UID; pass one that Observe returned")
	}
	opts = append([]client.DeleteOption{client.Preconditions{UID: &uid}}, opts...)
	given := new(client.DeleteOptions).ApplyOptions(opts)
	if len(given.DryRun) > 0 {
		return t.writer.Delete(ctx, child, opts...)
	}

	l, err := t.open(owner)
	if err != nil {
		return err
	}
	defer t.close(l)
	e := &entry{state: deleting, key: client.ObjectKeyFromObject(child), uid: uid, version: child.GetResourceVersion(), since: t.now()}
	t.locked(func() { l.entries = append(l.entries, e) })

	err = errInterrupted
	defer t.locked(func() {
		switch {
		case err == nil:
			e.state = gone
			l.removeIf(func(other *entry) bool { return other.state == pending && other.uid == uid })
		case refused(err) && !apierrors.IsConflict(err):
			l.remove(e)
		default: // A conflict may mean that a successor has the name.
			e.state, e.cue = deleteUnsure, cueError
		}
	})
	err = client.IgnoreNotFound(t.writer.Delete(ctx, child, opts...))
	return err
}

// errInterrupted is the outcome of a call that panics, which controller-runtime survives.
var errInterrupted = errors.New("interrupted")

// refused reports whether the API server said for certain that it stored nothing.
func refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	code := status.ErrStatus.Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout
}
