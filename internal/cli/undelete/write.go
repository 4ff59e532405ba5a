package undelete

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// writer carries out the plan for one reading.
type writer struct {
	*run
	*inventory
	mark string
	// copies has the UID of each live copy that this run has created.
	copies sync.Map
}

// mode says whether a write is stored.
type mode []string

var (
	forReal mode
	dryRun  = mode{metav1.DryRunAll}
)

func (r *run) patch(ctx context.Context, o *graph.Object, c change, m mode) (*metav1.PartialObjectMetadata, error) {
	c.Metadata.UID = o.Meta.UID
	body, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	objects := r.api.Metadata.Resource(o.API().GroupVersionResource).Namespace(r.namespace)
	patched, err := objects.Patch(ctx, o.Meta.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager, DryRun: m})
	return patched, about(o, err)
}

func about(o *graph.Object, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", o, err)
}

func (r *run) objects(o *graph.Object) dynamic.ResourceInterface {
	return r.api.Dynamic.Resource(o.API().GroupVersionResource).Namespace(r.namespace)
}

// held is an object that gets the change hold.
type held struct {
	*graph.Object
	change change
}

// holds covers all that is terminating, all that a replaced object owns, and the Cluster's parts. Those carry the mark through the
// moment in which there is no Cluster.
func (w *writer) holds(p plan) (all []held) {
	replaced, wanted := sets.New[types.UID](), sets.New(slices.Concat(p.replaced, p.going, w.Parts(p.cluster))...)
	for _, o := range p.replaced {
		replaced.Insert(o.Meta.UID)
	}
	isReplaced := func(owner metav1.OwnerReference) bool { return replaced.Has(owner.UID) }
	for _, o := range w.Objects {
		// One that is replaced too gets its new owners with its copy.
		isChild := slices.ContainsFunc(o.Meta.OwnerReferences, isReplaced) && !replaced.Has(o.Meta.UID)
		if (isChild || wanted.Has(o)) && !w.released.Has(o.Meta.UID) {
			all = append(all, held{o, hold(o, w.mark, isChild)})
		}
	}
	return all
}

// rehearse makes a dry run of each write that could not be undone by doing nothing, and of one of each other sort for each kind.
func (w *writer) rehearse(ctx context.Context) error {
	p := newPlan(w.inventory, w.name)
	ofEachKind := slices.CompactFunc(w.holds(p), func(a, b held) bool { return a.Type == b.Type })
	err := inParallel(ctx, ofEachKind, func(_ int, h held) error {
		_, err := w.patch(ctx, h.Object, h.change, dryRun)
		if err == nil && isReplaceable(h.Object) && h.Terminating() {
			err = w.putStatus(ctx, h.Object, w.stored[h.Meta.UID], dryRun)
		}
		return client.IgnoreNotFound(err)
	})
	if err != nil {
		return err
	}
	return inParallel(ctx, p.replaced, func(_ int, o *graph.Object) error {
		_, err := w.swap(ctx, o, dryRun)
		return client.IgnoreAlreadyExists(err) // That answer comes only once every webhook has agreed.
	})
}

// replaceAll goes from the top down. The Cluster is then protected again soonest, and each copy is created with its owners' new UIDs.
func (w *writer) replaceAll(ctx context.Context) error {
	p := newPlan(w.inventory, w.name)
	holds := w.holds(p)
	if err := w.saveJournal(p, holds); err != nil {
		return err
	}
	err := inParallel(ctx, holds, func(_ int, h held) error {
		_, err := w.patch(ctx, h.Object, h.change, forReal)
		return client.IgnoreNotFound(err)
	})
	if err != nil {
		return err
	}
	if !p.cluster.Terminating() { // While no run was under way, a tool may have created it, or someone may have unpaused our copy.
		if err := w.adopt(ctx, p.cluster); err != nil {
			return err
		}
	}
	left := p.replaced
	uninterrupted := context.WithoutCancel(ctx) // An interrupt must not come between an object's release and its copy.
	for len(left) > 0 {
		level := graph.Where(left, func(o *graph.Object) bool { return o.Depth() == left[0].Depth() })
		left = left[len(level):]
		if err := inParallel(ctx, level, func(_ int, o *graph.Object) error { return w.replace(uninterrupted, o) }); err != nil {
			return err
		}
		w.cmd.PrintErrln("Replaced", text.List(graph.Names(level), 2)+".")
	}
	return nil
}

func (w *writer) replace(ctx context.Context, o *graph.Object) error {
	uid, err := w.swap(ctx, o, forReal)
	if apierrors.IsAlreadyExists(err) {
		uid, err = w.takeOver(ctx, o)
	}
	w.copies.Store(ownerName{schema.GroupKind{Group: o.Group, Kind: o.Kind}, o.Meta.Name}, uid)
	return err
}

// swap releases a terminating object, creates its copy, and returns the UID of that.
func (w *writer) swap(ctx context.Context, o *graph.Object, m mode) (types.UID, error) {
	owners, err := w.livingOwners(ctx, o)
	if err != nil {
		return "", err
	}
	if !w.released.Has(o.Meta.UID) {
		reason := w.reason
		if o.Has(policy.ReleaseAnnotation) { // The annotation counts only when it changes.
			reason += " (" + time.Now().UTC().Format(time.RFC3339) + ")"
		}
		after, err := w.patch(ctx, o, release(reason), m)
		if client.IgnoreNotFound(err) != nil {
			return "", err
		}
		// If the object goes, the API server answers with it as it was before the write.
		hasStayed := err == nil && after.Annotations[policy.ReleaseAnnotation] != w.annotation(o, policy.ReleaseAnnotation)
		if hasStayed && len(after.Finalizers) > 0 {
			return "", fmt.Errorf("%s: a webhook puts its finalizer %s back", o, after.Finalizers[0])
		}
	}
	live := liveCopy(o, w.stored[o.Meta.UID], w.mark, owners)
	var created *unstructured.Unstructured
	mayPass := func(err error) bool { return m == nil && !apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultBackoff, mayPass, func() (err error) {
		created, err = w.objects(o).Create(ctx, live, metav1.CreateOptions{FieldManager: fieldManager, DryRun: m})
		return err
	})
	if err != nil {
		return "", about(o, err)
	}
	return created.GetUID(), nil
}

// takeOver deals with an object that has taken the released one's place: our own, if a reply was lost, or one that a tool has applied.
func (w *writer) takeOver(ctx context.Context, old *graph.Object) (types.UID, error) {
	record, err := w.api.Record(ctx, *old.Type, w.namespace, old.Meta.Name)
	if err != nil {
		return "", about(old, err)
	}
	if record == nil || record.Terminating() {
		return "", fmt.Errorf("%s was released, and something has kept it from going", old)
	}
	return record.Meta.UID, w.adopt(ctx, graph.NewObject(old.Type, record))
}

// adopt makes an object that someone else has created what our copy would have been.
func (w *writer) adopt(ctx context.Context, o *graph.Object) error {
	c := annotate(map[string]*string{})
	if o.IsCluster() && !o.Paused {
		c = pauseCluster()
	}
	if o.IsCluster() {
		c.Metadata.Labels = map[string]string{deletes.ProtectLabel: "true"}
	}
	c.Metadata.Annotations[markAnnotation] = &w.mark
	_, err := w.patch(ctx, o, c, forReal)
	return err
}

// livingOwners returns the owners that a copy gets. The garbage collector would delete it for the sake of any that is going.
func (w *writer) livingOwners(ctx context.Context, o *graph.Object) (owners []metav1.OwnerReference, _ error) {
	for _, reference := range o.Meta.OwnerReferences {
		if uid, isCopied := w.copies.Load(nameOf(reference)); isCopied {
			reference.UID = uid.(types.UID)
			owners = append(owners, reference)
			continue
		}
		owner, err := w.lookUp(ctx, reference)
		if err != nil {
			return nil, about(o, err)
		}
		if owner != nil && owner.DeletionTimestamp == nil {
			reference.UID = owner.UID
			owners = append(owners, reference)
		}
	}
	return owners, nil
}

// lookUp returns the object that now has an owner's name, or nil. It asks the API server about all but Cluster API's own.
func (w *writer) lookUp(ctx context.Context, owner metav1.OwnerReference) (*metav1.ObjectMeta, error) {
	o, _ := w.Find(capi.Reference{Namespace: w.namespace, Kind: owner.Kind, Name: owner.Name})
	if o != nil && o.Group == nameOf(owner).Group {
		return &o.Meta, nil
	}
	found := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: owner.APIVersion, Kind: owner.Kind}}
	err := w.api.Get(ctx, client.ObjectKey{Namespace: w.namespace, Name: owner.Name}, found)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	return &found.ObjectMeta, err
}

func (w *writer) putStatus(ctx context.Context, o *graph.Object, old *unstructured.Unstructured, m mode) error {
	status := liveStatus(old)
	if len(status) == 0 {
		return nil
	}
	body, err := json.Marshal(map[string]any{"status": status})
	if err == nil {
		objects := w.api.Metadata.Resource(o.API().GroupVersionResource).Namespace(w.namespace)
		options := metav1.PatchOptions{FieldManager: fieldManager, DryRun: m}
		_, err = objects.Patch(ctx, o.Meta.Name, types.MergePatchType, body, options, "status")
	}
	return about(o, err)
}
