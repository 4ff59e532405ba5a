package capi

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Record is as much of an object as the model needs. Of its spec it holds only names and IDs, so it can go into a bug report.
type Record struct {
	// Meta has the keys of all annotations, but few of their values: kubectl keeps a Secret's data in an annotation.
	Meta metav1.ObjectMeta `json:"metadata"`
	// ClusterName is the Cluster that its spec or its label says it belongs to.
	ClusterName string `json:"clusterName,omitempty"`
	// Paused, Infrastructure, ControlPlane and ClusterClass are a Cluster's fields.
	Paused         bool      `json:"paused,omitempty"`
	Infrastructure Reference `json:"infrastructure,omitzero"`
	ControlPlane   Reference `json:"controlPlane,omitzero"`
	ClusterClass   Reference `json:"class,omitzero"`
	// IsScaledToZero says that it is a MachineDeployment, a MachineSet or a MachinePool that asks for no machines.
	IsScaledToZero bool `json:"scaledToZero,omitempty"`
	// Managed says that it is a control plane which the cloud runs.
	Managed bool `json:"managed,omitempty"`
	State
	// Defines is the type of a CRD's objects, in the version that is stored if that is served.
	Defines *Type `json:"-"`

	// Holdings are the IDs of what it stands for, beside its provider IDs. HoldingDetails says more of each, in all but old snapshots.
	Holdings       []string  `json:"holdings,omitempty"`
	HoldingDetails []Holding `json:"holdingDetails,omitempty"`
	// Place is its region or server, and Mark the value by which its provider marks what it has made.
	Place string `json:"place,omitempty"`
	Mark  string `json:"mark,omitempty"`

	References []Reference `json:"references,omitempty"`
	// Credentials are the identities and Secrets that it is deleted with, and Needs is whatever else that takes.
	Credentials []Reference `json:"credentials,omitempty"`
	Needs       []Reference `json:"needs,omitempty"`
	// Fallbacks are the Secrets that it is deleted with if they exist. Without them its manager uses its own login, so none is ever missing.
	Fallbacks []Reference `json:"fallbacks,omitempty"`
	// PauseWritten is when anyone last wrote a Cluster's spec.paused.
	PauseWritten time.Time `json:"pauseWritten,omitzero"`
	// AddedBy has the field manager of each finalizer of a terminating object.
	AddedBy map[string]string `json:"addedBy,omitempty"`
}

// Needed returns all that the object leads to and cannot be deleted without.
func (r *Record) Needed() []Reference { return slices.Concat(r.Credentials, r.Fallbacks, r.Needs) }

// Terminating reports whether it is being deleted.
func (r *Record) Terminating() bool { return r.Meta.DeletionTimestamp != nil }

// Since is when it was deleted, or else created.
func (r *Record) Since() time.Time {
	return cmp.Or(r.Meta.DeletionTimestamp, &r.Meta.CreationTimestamp).UTC()
}

// Changed is the time of its newest condition that is no copy of another object's, or zero.
func (r *Record) Changed() (newest time.Time) {
	for _, c := range r.Conditions {
		if c.Time().After(newest) && !c.Mirrors() {
			newest = c.Time()
		}
	}
	return newest
}

// Has reports whether it has an annotation.
func (r *Record) Has(annotation string) bool { return metav1.HasAnnotation(r.Meta, annotation) }

// Finalizers returns the object's finalizers, less the garbage collector's, which it removes by itself.
func (r *Record) Finalizers() []string {
	return slices.DeleteFunc(slices.Clone(r.Meta.Finalizers), func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
}
