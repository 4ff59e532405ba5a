package capi

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is a resource in its preferred version.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// In returns the namespace to use in a request for the resource: none if it is cluster-scoped.
func (r Resource) In(namespace string) string {
	if !r.Namespaced {
		return ""
	}
	return namespace
}

// Namespaces is the resource of that name.
var Namespaces = schema.GroupResource{Resource: "namespaces"}

// NamespaceOf returns the namespace by whose labels a webhook's namespaceSelector judges the object, if there is one.
func NamespaceOf(resource schema.GroupResource, obj *metav1.ObjectMeta) string {
	if resource == Namespaces {
		return obj.Name
	}
	return obj.Namespace
}
