package undelete

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// This file says what each write changes. It touches no client.

const fieldManager = "topology-guard-undelete"

// A run leaves its progress on the objects, so that the next one goes by what is so, and not by what was meant.
const (
	// markAnnotation is NAME/UID of the deleted Cluster. It is on each object that a run has changed, and has yet to finish with.
	markAnnotation = "topology-guard.io/undelete"
	// ownersAnnotation holds an object's ownerReferences while it is detached.
	ownersAnnotation = "topology-guard.io/undelete-owners"
	// pauseAnnotation says that it was this command that paused the object.
	pauseAnnotation = "topology-guard.io/undelete-paused"
)

// change is a merge patch. An annotation that is nil is removed.
type change struct {
	Metadata metadataChange `json:"metadata"`
	Spec     *specChange    `json:"spec,omitempty"`
}

type metadataChange struct {
	// UID keeps the patch off any other object of the same name.
	UID             types.UID                   `json:"uid"`
	Labels          map[string]string           `json:"labels,omitempty"`
	Annotations     map[string]*string          `json:"annotations,omitempty"`
	Finalizers      []string                    `json:"finalizers,omitzero"`
	OwnerReferences []metav1.OwnerReference     `json:"ownerReferences,omitzero"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

type specChange struct {
	Paused *bool `json:"paused"`
}

func annotate(annotations map[string]*string) change {
	return change{Metadata: metadataChange{Annotations: annotations}}
}

func pauseCluster() change {
	c := annotate(map[string]*string{pauseAnnotation: new("")})
	c.Spec = &specChange{Paused: new(true)}
	return c
}

// hold keeps controllers and the garbage collector off an object for as long as its owner or its Cluster is missing.
func hold(o *graph.Object, mark string, detach bool) change {
	c := annotate(map[string]*string{markAnnotation: &mark})
	if detach && len(o.Meta.OwnerReferences) > 0 {
		owners, _ := json.Marshal(o.Meta.OwnerReferences) // Strings always encode.
		c.Metadata.Annotations[ownersAnnotation], c.Metadata.OwnerReferences = new(string(owners)), []metav1.OwnerReference{}
	}
	if !o.Terminating() {
		return c
	}
	if o.BelongsToClusterAPI() && !o.IsCluster() && !o.Has(capi.PausedAnnotation) {
		c.Metadata.Annotations[capi.PausedAnnotation], c.Metadata.Annotations[pauseAnnotation] = new(""), new("")
	}
	// With no other finalizer, the object would go at once.
	if others := o.Finalizers(); len(others) > 0 && len(others) < len(o.Meta.Finalizers) {
		c.Metadata.Finalizers = others
	}
	return c
}

// letGo undoes hold, and gives the object those owners.
func letGo(o *graph.Object, owners []metav1.OwnerReference) change {
	c := annotate(map[string]*string{markAnnotation: nil, ownersAnnotation: nil, pauseAnnotation: nil})
	c.Metadata.OwnerReferences = owners
	switch {
	case o.Has(pauseAnnotation) && o.IsCluster():
		c.Spec = &specChange{}
	case o.Has(pauseAnnotation):
		c.Metadata.Annotations[capi.PausedAnnotation] = nil
	}
	return c
}

// release lets a terminating object go with no cleanup. The reason is what the audit log shows.
func release(reason string) change {
	c := annotate(map[string]*string{policy.ReleaseAnnotation: new("undelete: " + reason)})
	c.Metadata.Finalizers = []string{}
	return c
}

// liveCopy returns the object as it is created again. Its status and its managedFields take a write each.
func liveCopy(o *graph.Object, old *unstructured.Unstructured, mark string, owners []metav1.OwnerReference) *unstructured.Unstructured {
	annotations := labels.Merge(old.GetAnnotations(), labels.Set{markAnnotation: mark})
	// Each of these would excuse something in a later deletion.
	for _, spent := range []string{policy.ReleaseAnnotation, capi.AnywayAnnotation, capi.OKToDeleteAnnotation, ownersAnnotation} {
		delete(annotations, spent)
	}
	if o.Has(pauseAnnotation) && !o.IsCluster() { // From here on, the pause of the Cluster's copy holds it.
		delete(annotations, pauseAnnotation)
		delete(annotations, capi.PausedAnnotation)
	}
	live := old.DeepCopy()
	delete(live.Object, "status")
	delete(live.Object, "metadata")
	live.SetNamespace(old.GetNamespace())
	live.SetName(old.GetName())
	live.SetLabels(old.GetLabels())
	live.SetAnnotations(annotations)
	live.SetFinalizers(o.Finalizers())
	live.SetOwnerReferences(owners)
	if o.IsCluster() { // Whatever has deleted it may try again.
		live.SetLabels(labels.Merge(old.GetLabels(), labels.Set{deletes.ProtectLabel: "true"}))
		_ = unstructured.SetNestedField(live.Object, true, "spec", "paused") // A Cluster's spec is an object.
	}
	return live
}

// liveStatus returns the old object's status, less what tells of its deletion or of its generation. It is nil if there is none.
func liveStatus(old *unstructured.Unstructured) map[string]any {
	status, _, _ := unstructured.NestedMap(old.Object, "status")
	delete(status, "observedGeneration")
	delete(status, "deletion") // A Machine's timeouts would count from these times.
	if status["phase"] == "Deleting" {
		delete(status, "phase")
	}
	for _, path := range [][]string{{"conditions"}, {"v1beta2", "conditions"}} {
		conditions, exist, _ := unstructured.NestedSlice(status, path...)
		conditions = slices.DeleteFunc(conditions, func(item any) bool {
			condition, _ := item.(map[string]any)
			delete(condition, "observedGeneration")
			return condition["type"] == "Deleting"
		})
		if exist {
			_ = unstructured.SetNestedSlice(status, conditions, path...) // The path was there.
		}
	}
	return status
}

// fieldOwners returns the old object's managedFields, for a copy that has those owners. Without them, server-side apply and a
// ClusterClass could never remove a field.
func fieldOwners(old *unstructured.Unstructured, owners []metav1.OwnerReference) []metav1.ManagedFieldsEntry {
	var oldAndNew []string
	for _, before := range old.GetOwnerReferences() {
		if i := slices.IndexFunc(owners, sameOwner(before)); i >= 0 {
			oldAndNew = append(oldAndNew, string(before.UID), string(owners[i].UID))
		}
	}
	entries := slices.DeleteFunc(old.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == fieldManager || e.FieldsV1 == nil
	})
	for i, entry := range entries {
		entries[i].FieldsV1 = metav1.NewFieldsV1(strings.NewReplacer(oldAndNew...).Replace(string(entry.FieldsV1.GetRawBytes())))
	}
	return entries
}

// ownerName names an owner whatever its UID.
type ownerName struct {
	schema.GroupKind
	name string
}

func nameOf(owner metav1.OwnerReference) ownerName {
	return ownerName{schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), owner.Name}
}

func sameOwner(a metav1.OwnerReference) func(metav1.OwnerReference) bool {
	return func(b metav1.OwnerReference) bool { return nameOf(a) == nameOf(b) }
}
