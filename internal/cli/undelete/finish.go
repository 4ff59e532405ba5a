package undelete

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// finish completes the copies, attaches their children, and ends our pauses. The Cluster's comes last, and only if a reading from
// after the replacing shows that nothing more would be deleted.
func (w *writer) finish(ctx context.Context) error {
	p := newPlan(w.inventory, w.name)
	if err := w.accept(p); err != nil {
		return err
	}
	if len(p.replaced) > 0 {
		return fmt.Errorf("something has deleted %s meanwhile; stop that first", text.List(graph.Names(p.replaced), 3))
	}
	old := map[capi.Reference]*unstructured.Unstructured{}
	for _, obj := range w.journal.Objects {
		old[capi.Reference{Namespace: w.namespace, Kind: obj.GetKind(), Name: obj.GetName()}] = obj
	}
	marked := graph.Where(w.Objects, func(o *graph.Object) bool { return o != p.cluster && w.annotation(o, markAnnotation) == w.mark })
	err := inParallel(ctx, marked, func(_ int, o *graph.Object) error {
		return client.IgnoreNotFound(w.finishOne(ctx, o, old[o.Reference()]))
	})
	if err == nil {
		err = w.finishOne(ctx, p.cluster, old[p.cluster.Reference()])
	}
	if err != nil {
		return err
	}
	w.report.Result, w.report.Journal = Restored, ""
	w.report.Paused = p.cluster.Paused && !p.cluster.Has(pauseAnnotation) || p.cluster.Has(capi.PausedAnnotation)
	if err := os.Remove(w.journalPath); err != nil {
		w.conn.Note("the journal is no longer needed: %v", err)
	}
	w.findWhatIsLeft(ctx, p)
	return nil
}

// finishOne takes the object as it was before it was replaced, or nil if it is no copy.
func (w *writer) finishOne(ctx context.Context, o *graph.Object, old *unstructured.Unstructured) error {
	owners, err := w.ownersAgain(ctx, o)
	if err != nil {
		return about(o, err)
	}
	c := letGo(o, owners)
	if old != nil && isReplaceable(o) && old.GetUID() != o.Meta.UID {
		if err := w.putStatus(ctx, o, old, forReal); err != nil {
			return err
		}
		c.Metadata.ManagedFields = fieldOwners(old, o.Meta.OwnerReferences)
	}
	_, err = w.patch(ctx, o, c, forReal)
	return err
}

// ownersAgain returns a detached object's owners, each with the UID that its name has now. It returns nil for any other object.
func (w *writer) ownersAgain(ctx context.Context, o *graph.Object) ([]metav1.OwnerReference, error) {
	if !o.Has(ownersAnnotation) {
		return nil, nil
	}
	var before []metav1.OwnerReference
	if err := json.Unmarshal([]byte(w.annotation(o, ownersAnnotation)), &before); err != nil {
		return nil, fmt.Errorf("its annotation %s is damaged: %w", ownersAnnotation, err)
	}
	owners := slices.Clone(o.Meta.OwnerReferences) // A controller may have adopted it meanwhile.
	for _, reference := range before {
		owner, err := w.lookUp(ctx, reference)
		if err != nil {
			return nil, err
		}
		if owner != nil && !slices.ContainsFunc(owners, sameOwner(reference)) {
			reference.UID = owner.UID
			owners = append(owners, reference)
		}
	}
	return owners, nil
}
