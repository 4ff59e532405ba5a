package order

import (
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Object is as much of one as the order of deletes depends on.
type Object struct {
	clusterapi.Reference
	Resource schema.GroupResource
	UID      types.UID
	// Cluster is the name of its Cluster, if it has one.
	Cluster string
	Owners  []types.UID
	// Finalizers leave out the garbage collector's. Those wait for the object's children, which must then be free to go.
	Finalizers  []string
	Terminating bool
	// Moving says that clusterctl move is taking it away.
	Moving bool
	// Reason is what its ReasonAnnotation states.
	Reason string

	// Credentials are the identities and Secrets that it names.
	Credentials []clusterapi.Reference
	// Managed says that it is a control plane which the cloud runs.
	Managed bool
	// Infrastructure and ControlPlane are those of a Cluster.
	Infrastructure, ControlPlane clusterapi.Reference
}

// FromMetadata returns an object of which nothing else is known. That is all that is ever read of a Secret.
func FromMetadata(resource schema.GroupResource, kind string, meta metav1.Object) Object {
	_, moving := meta.GetAnnotations()[clusterapi.MoveAnnotation]
	o := Object{
		Reference: clusterapi.Reference{Namespace: meta.GetNamespace(), Kind: kind, Name: meta.GetName()},
		Resource:  resource, UID: meta.GetUID(), Cluster: meta.GetLabels()[clusterapi.ClusterNameLabel],
		Terminating: meta.GetDeletionTimestamp() != nil, Moving: moving,
		Reason: strings.TrimSpace(meta.GetAnnotations()[ReasonAnnotation]),
	}
	for _, owner := range meta.GetOwnerReferences() {
		o.Owners = append(o.Owners, owner.UID)
		if owner.Kind == "Cluster" && strings.HasPrefix(owner.APIVersion, clusterapi.Group+"/") {
			o.Cluster = owner.Name
		}
	}
	o.Finalizers = slices.DeleteFunc(slices.Clone(meta.GetFinalizers()), func(finalizer string) bool {
		return finalizer == metav1.FinalizerDeleteDependents || finalizer == metav1.FinalizerOrphanDependents
	})
	return o
}

// WithContent adds what the spec and the status say.
func (o Object) WithContent(whole clusterapi.Fields) Object {
	spec := whole.Object("spec")
	if o.Resource == clusterapi.Clusters {
		o.Infrastructure = o.beside(spec.Object("infrastructureRef"))
		o.ControlPlane = o.beside(spec.Object("controlPlaneRef"))
		return o
	}
	o.Credentials = clusterapi.Credentials(spec, o.Namespace)
	// Azure's does not set the contract's field.
	o.Managed = whole.Object("status")["externalManagedControlPlane"] == true || strings.HasSuffix(o.Kind, "ManagedControlPlane")
	return o
}

func (o Object) beside(reference clusterapi.Fields) clusterapi.Reference {
	return clusterapi.Reference{Namespace: o.Namespace, Kind: reference.Text("kind"), Name: reference.Text("name")}
}

func (o Object) isOverridden() bool { return o.Reason != "" && !policy.IsPlaceholder(o.Reason) }

// IsSecret reports whether it is one.
func (o Object) IsSecret() bool { return o.Resource == schema.GroupResource{Resource: "secrets"} }

// ClusterReference names its Cluster.
func (o Object) ClusterReference() clusterapi.Reference {
	return clusterapi.Reference{Namespace: o.Namespace, Kind: "Cluster", Name: o.Cluster}
}

func (o Object) claims(finalizer string) bool {
	return clusterapi.CRD{GroupResource: o.Resource}.Claims(finalizer)
}

func (o Object) String() string { return o.Kind + " " + path.Join(o.Namespace, o.Name) }
