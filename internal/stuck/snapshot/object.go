package snapshot

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Object is as much of one as diagnosis needs. Of its spec it holds only names.
type Object struct {
	// Meta has the keys of all annotations, but the values of hooks alone: kubectl keeps a Secret's data in an annotation.
	Meta metav1.ObjectMeta `json:"metadata"`
	// ClusterName is the Cluster that it says it belongs to.
	ClusterName string `json:"clusterName,omitempty"`
	// Paused is a Cluster's field of that name.
	Paused bool `json:"paused,omitempty"`
	clusterapi.State
	Holdings    []string               `json:"holdings,omitempty"`
	References  []clusterapi.Reference `json:"references,omitempty"`
	Credentials []clusterapi.Reference `json:"credentials,omitempty"`
	// AddedBy has the field manager of each finalizer of a terminating object.
	AddedBy map[string]string `json:"addedBy,omitempty"`
}

const (
	// maxOwner is enough of an annotation's value to name a hook's owner.
	maxOwner = 200
	// maxMessage is room for a drain's list of pods, or a namespace's of kinds.
	maxMessage = 4000
	// maxFinalizers bounds the search for field managers.
	maxFinalizers = 100
)

// Decode reads an object's JSON, or that of its metadata alone.
func Decode(t Type, raw []byte) (Object, error) {
	var whole struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     any               `json:"spec"` // Its shape is each provider's own.
	}
	if err := json.Unmarshal(raw, &whole); err != nil {
		return Object{}, err
	}
	o := FromMeta(&whole.Metadata)
	if t.Namespaced {
		o.ClusterName = o.Meta.Labels[clusterapi.ClusterNameLabel]
	}
	if t.Is(SecretType) {
		return o, nil
	}
	o.State = clusterapi.ReadState(raw)
	o.Conditions = telling(o.Conditions, o.Terminating())
	o.Holdings = clusterapi.Holdings(t.Group, t.Kind, raw)
	if t.Role == Own {
		spec, _ := whole.Spec.(map[string]any)
		o.readSpec(t, spec)
	}
	return o, nil
}

func (o *Object) readSpec(t Type, spec clusterapi.Fields) {
	o.References = clusterapi.References(spec, o.Meta.Namespace)
	switch {
	case t.GroupResource() == clusterapi.Clusters:
		o.ClusterName = o.Meta.Name
		o.Paused = spec["paused"] == true
	case t.GroupResource() == clusterapi.ClusterClasses:
		// A class may hold a template inline. What that names, such as an identity, is needed by the Clusters and not by the class.
		o.References = slices.DeleteFunc(o.References, func(to clusterapi.Reference) bool { return !clusterapi.IsTemplate(to.Kind) })
	case t.Group == clusterapi.Group: // A provider's field of this name may mean something else.
		o.ClusterName = cmp.Or(o.ClusterName, spec.Text("clusterName"))
	case !clusterapi.IsTemplate(t.Kind) && !strings.HasPrefix(t.Group, "bootstrap."):
		o.Credentials = clusterapi.Credentials(spec, o.Meta.Namespace)
	}
}

// FromMeta returns an object of which only the metadata is known.
func FromMeta(meta *metav1.ObjectMeta) Object {
	o := Object{Meta: *meta}
	o.Meta.ManagedFields = nil
	o.Meta.Annotations = make(map[string]string, len(meta.Annotations))
	for key, value := range meta.Annotations {
		o.Meta.Annotations[key] = ""
		if clusterapi.IsHook(key) {
			o.Meta.Annotations[key] = text.Cut(value, maxOwner)
		}
	}
	if o.Terminating() {
		o.AddedBy = fieldManagers(meta)
	}
	return o
}

// telling keeps all conditions of a terminating object. Of a live one it keeps the bad ones, and the newest of the rest.
func telling(all []clusterapi.Condition, terminating bool) (kept []clusterapi.Condition) {
	var newest clusterapi.Condition
	for _, c := range all {
		c.Message = text.Cut(c.Message, maxMessage)
		if terminating || c.Fails() || c.Unhealthy() {
			kept = append(kept, c)
		} else if c.Time().After(newest.Time()) {
			newest = c
		}
	}
	if newest.Type != "" {
		kept = append(kept, newest)
	}
	return kept
}

func fieldManagers(meta *metav1.ObjectMeta) map[string]string {
	managers := map[string]string{}
	for _, finalizer := range meta.Finalizers[:min(len(meta.Finalizers), maxFinalizers)] {
		key := []byte(strconv.Quote("v:" + strconv.Quote(finalizer)))
		for _, entry := range meta.ManagedFields {
			if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), key) {
				managers[finalizer] = entry.Manager
			}
		}
	}
	return managers
}

// Terminating reports whether it is being deleted.
func (o *Object) Terminating() bool { return o.Meta.DeletionTimestamp != nil }

// Since is when it was deleted, or else created.
func (o *Object) Since() time.Time {
	return cmp.Or(o.Meta.DeletionTimestamp, &o.Meta.CreationTimestamp).UTC()
}

// Changed is the time of its newest condition, or zero.
func (o *Object) Changed() (newest time.Time) {
	for _, c := range o.Conditions {
		newest = Latest(newest, c.Time())
	}
	return newest
}

// Has reports whether it has an annotation.
func (o *Object) Has(annotation string) bool { return metav1.HasAnnotation(o.Meta, annotation) }

// Finalizers leaves out those of the garbage collector, which removes them by itself.
func (o *Object) Finalizers() []string {
	return slices.DeleteFunc(slices.Clone(o.Meta.Finalizers), func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
}

// Latest returns the last of some times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
