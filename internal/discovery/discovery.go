// Package discovery finds the version in which the API server offers a resource.
package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// ErrAbsent means that no version of the resource is served, as when its CRD is not installed.
var ErrAbsent = errors.New("not served by this cluster")

// Resource is a resource in its preferred version.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Find asks about one group only. A RESTMapper would cache every group, and would not notice a version going away.
func Find(ctx context.Context, client *discovery.DiscoveryClient, resource schema.GroupResource) (Resource, error) {
	all, err := Group(ctx, client, resource.Group)
	if i := slices.IndexFunc(all, func(r Resource) bool { return r.Resource == resource.Resource }); i >= 0 {
		return all[i], nil
	}
	return Resource{}, cmp.Or(err, fmt.Errorf("%s: %w", resource, ErrAbsent))
}

// Group returns the resources of a group that are stored, and so can be listed. With an error, it returns those that it found.
func Group(ctx context.Context, client *discovery.DiscoveryClient, name string) (all []Resource, err error) {
	root, versions := "/api", []metav1.GroupVersionForDiscovery{{Version: "v1"}}
	if name != "" {
		root = "/apis/" + name
		var group metav1.APIGroup
		if err := client.RESTClient().Get().AbsPath(root).Do(ctx).Into(&group); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		versions = group.Versions // The server lists the preferred version first.
	}
	for _, version := range versions {
		var list metav1.APIResourceList
		if err := client.RESTClient().Get().AbsPath(root, version.Version).Do(ctx).Into(&list); err != nil && !apierrors.IsNotFound(err) {
			return all, err
		}
		for _, found := range list.APIResources {
			if slices.Contains(found.Verbs, "list") && !slices.ContainsFunc(all, func(r Resource) bool { return r.Resource == found.Name }) {
				resource := schema.GroupVersionResource{Group: name, Version: version.Version, Resource: found.Name}
				all = append(all, Resource{resource, found.Kind, found.Namespaced})
			}
		}
	}
	return all, nil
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
