package expectations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/topology-guard/topology-guard/internal/receipt"
)

// Create creates the child, and counts it as pending until Observe lists it or proves it gone. It sets the child's
// controller reference and the label topology-guard.io/expected, defaults its namespace to the owner's, and expands
// a generateName itself. In the rare case that the name is taken it returns AlreadyExists, and a requeue will do.
//
// After an error that leaves the outcome unknown, such as a timeout, the next Observe looks for the child. If it
// does not find it, the next child with the same generateName takes its name, so that a request that lands late
// cannot add a duplicate.
func (t *Tracker[T]) Create(ctx context.Context, owner client.Object, child T, opts ...client.CreateOption) error {
	if child.GetName() == "" && child.GetGenerateName() == "" {
		return errors.New("expectations: the child needs a name or a generateName")
	}
	if err := cmp.Or(ctx.Err(), t.checkScope(owner)); err != nil {
		return err
	}
	if child.GetNamespace() == "" {
		child.SetNamespace(owner.GetNamespace())
	}
	if err := controllerutil.SetControllerReference(owner, child, t.scheme); err != nil {
		return fmt.Errorf("expectations: %w", err)
	}
	labels := map[string]string{} // This is a copy, as callers often share one map with a template or a selector.
	maps.Copy(labels, child.GetLabels())
	labels[receipt.ExpectedLabel] = "true"
	child.SetLabels(labels)
	if len(new(client.CreateOptions).ApplyOptions(opts).DryRun) > 0 {
		return t.send(ctx, child, opts)
	}
	if t.forTest && child.GetUID() == "" {
		child.SetUID(uuid.NewUUID())
	}

	l, err := t.open(owner)
	if err != nil {
		return err
	}
	defer t.close(l)
	key := client.ObjectKeyFromObject(child)
	e := &entry{state: creating, key: key, prefix: child.GetGenerateName(), since: t.now(), object: clone(child)}
	generated := child.GetName() == ""
	var earlier *entry
	t.locked(func() { earlier = l.beginCreate(e) })
	child.SetName(e.key.Name)

	err = errInterrupted
	defer t.locked(func() {
		// AlreadyExists may mean this very child, from an earlier attempt or from one that client-go repeated by itself.
		mayBeOurs := apierrors.IsAlreadyExists(err) && (generated || earlier != nil)
		switch {
		case e.state == ended: // It was forgotten meanwhile.
		case err == nil:
			l.created(e, child)
		case !refused(err) || mayBeOurs:
			l.apply(e, callUnsure)
			e.cue = cueError
			e.unseen = true
		default:
			l.apply(e, callRefused)
			l.putBack(earlier)
		}
	})
	err = t.send(ctx, child, opts)
	return err
}

// beginCreate gives the entry its name, and adds it. It returns the earlier attempt whose place that takes, if any.
func (l *ledger) beginCreate(e *entry) (earlier *entry) {
	earlier = l.takeOut(l.attemptBefore(e))
	if earlier != nil {
		e.key = earlier.key
	} else if e.key.Name == "" {
		e.key = l.freeKey(e.key.Namespace, e.prefix)
	}
	e.object.SetName(e.key.Name)
	l.add(e)
	return earlier
}

func (l *ledger) created(e *entry, reply client.Object) {
	l.discard(l.find(e.key, uidOf(reply))) // A takeover may have seen it meanwhile.
	l.apply(e, callSucceeded)
	e.identify(reply)
	if e.cue == cueReceipt { // That has overtaken the reply.
		l.wake()
	}
}

// send makes the create call. It can create a metadata-only child, which the client would refuse.
func (t *Tracker[T]) send(ctx context.Context, child client.Object, opts []client.CreateOption) error {
	partial, ok := child.(*metav1.PartialObjectMetadata)
	if !ok {
		return t.writer.Create(ctx, child, opts...)
	}
	partial.SetGroupVersionKind(t.kind)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(partial)
	whole := &unstructured.Unstructured{Object: fields}
	if err == nil {
		err = t.writer.Create(ctx, whole, opts...)
	}
	if err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, partial)
}

// Expect counts a child that was made or adopted without Create, as by server-side apply, until Observe lists that
// version of it. Pass it as the API server returned it. Give it ExpectedLabel yourself, for receipts.
func (t *Tracker[T]) Expect(owner client.Object, child T) error {
	if child.GetUID() == "" && !t.forTest {
		return errors.New("expectations: the child has no UID; pass it as the API server returned it")
	}
	l, err := t.open(owner)
	if err != nil {
		return err
	}
	defer t.close(l)
	if !l.controls(child) {
		return fmt.Errorf("expectations: %s %s has no controller reference to %s", t.kind.Kind, child.GetName(), owner.GetName())
	}
	e := &entry{state: pending, key: client.ObjectKeyFromObject(child), since: t.now()}
	e.identify(child)
	if child.GetDeletionTimestamp() != nil {
		e.state = terminating
	}
	t.locked(func() {
		known := l.find(e.key, e.uid)
		if known == nil {
			l.add(e)
			return
		}
		// A delete is final, and so is what is known of a later version.
		isFinal := known.state.leaving() || known.state == gone || newer(known.version, e.version)
		if !isFinal {
			e.cue = known.cue
			l.replace(e)
		}
	})
	return nil
}

// Delete deletes a child that Observe returned, and keeps it in View.Terminating until it is known to be gone. It deletes
// that very UID, and it is no error if the child is already gone.
func (t *Tracker[T]) Delete(ctx context.Context, owner client.Object, child T, opts ...client.DeleteOption) error {
	if uid := child.GetUID(); uid != "" {
		opts = append([]client.DeleteOption{client.Preconditions{UID: &uid}}, opts...)
	} else if !t.forTest {
		return errors.New("expectations: the child has no UID; pass one that Observe returned")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(new(client.DeleteOptions).ApplyOptions(opts).DryRun) > 0 {
		return t.writer.Delete(ctx, child, opts...)
	}

	l, err := t.open(owner)
	if err != nil {
		return err
	}
	defer t.close(l)
	e := &entry{state: deleting, key: client.ObjectKeyFromObject(child), since: t.now()}
	e.identify(child)
	var earlier *entry
	t.locked(func() {
		earlier = l.replace(e)
		// A child with no entry can only have come from the cache.
		e.listed = earlier == nil || earlier.listed || earlier.state == doubted
	})

	err = errInterrupted
	defer t.locked(func() {
		switch {
		case e.state == ended:
		case err == nil:
			l.apply(e, callSucceeded)
		case apierrors.IsNotFound(err):
			l.apply(e, callMissed)
		case !refused(err) || apierrors.IsConflict(err): // A conflict may mean that a successor has the name.
			l.apply(e, callUnsure)
			e.cue = cueError
		default:
			l.apply(e, callRefused)
			if earlier != nil && earlier.state != deleting { // Another call's outcome would never reach the copy.
				l.putBack(earlier)
			}
		}
	})
	err = t.writer.Delete(ctx, child, opts...)
	return client.IgnoreNotFound(err)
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
