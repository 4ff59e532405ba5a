package companion

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/receipt"
	"github.com/topology-guard/topology-guard/pkg/audit"
)

// attemptTimeout frees a worker from a request that hangs.
const attemptTimeout = 5 * time.Second

// settle writes the receipt if the API server confirms that the child is gone.
func (c *Companion) settle(ctx context.Context, d *deletion) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()

	record := d.child
	version := schema.GroupVersion{Group: record.Group, Version: record.Version}
	live, err := c.Metadata.Resource(version.WithResource(record.Resource)).Namespace(record.Namespace).
		Get(ctx, record.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		record.Reason = "deleted"
	case err != nil:
		return failed, err
	case live.UID != record.UID:
		record.Reason = "replaced"
	case live.DeletionTimestamp != nil:
		record.Reason = "terminating"
	default:
		return unconfirmed, nil
	}

	event := receipt.New(d.owner, corev1.ObjectReference{
		APIVersion: version.String(), Kind: record.Kind, Namespace: record.Namespace, Name: record.Name, UID: record.UID,
	})
	// A shutdown must not cut off a write that may be stored, or it would go unrecorded.
	writing, done := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
	defer done()
	_, err = c.Events.Events(event.Namespace).Create(writing, event, metav1.CreateOptions{})
	switch {
	case apierrors.IsAlreadyExists(err) && !d.unsure:
		return duplicate, nil
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return unwanted, nil
	case err != nil && !apierrors.IsAlreadyExists(err):
		d.unsure = true
		return failed, err
	}
	record.Decision, record.Enforced = audit.Cleared, true
	c.Recorder.Record(record)
	return written, nil
}
