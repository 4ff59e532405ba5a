package kube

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

	"github.com/topology-guard/topology-guard/internal/capi"
)

// ErrAbsent means that no version of the resource is served, as when its CRD is not installed.
var ErrAbsent = errors.New("not served by this cluster")

// Find asks about one group only. A RESTMapper would cache every group, and would not notice a version going away.
func Find(ctx context.Context, client *discovery.DiscoveryClient, resource schema.GroupResource) (capi.Resource, error) {
	all, err := Served(ctx, client, resource.Group)
	if i := slices.IndexFunc(all, func(r capi.Resource) bool { return r.Resource == resource.Resource }); i >= 0 {
		return all[i], nil
	}
	return capi.Resource{}, cmp.Or(err, fmt.Errorf("%s: %w", resource, ErrAbsent))
}

// Served returns the resources of a group that are stored, and so can be listed. With an error, it returns what it has found.
func Served(ctx context.Context, client *discovery.DiscoveryClient, name string) (all []capi.Resource, err error) {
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
			if slices.Contains(found.Verbs, "list") && !slices.ContainsFunc(all, func(r capi.Resource) bool { return r.Resource == found.Name }) {
				resource := schema.GroupVersionResource{Group: name, Version: version.Version, Resource: found.Name}
				all = append(all, capi.Resource{GroupVersionResource: resource, Kind: found.Kind, Namespaced: found.Namespaced})
			}
		}
	}
	return all, nil
}

// Deletable returns the namespaced resources whose objects a deletion can wait for, and the error of each group that did not answer.
func (c *Reader) Deletable() (resources []capi.Resource, failed map[string]error, err error) {
	lists, err := c.Discovery.ServerPreferredNamespacedResources()
	byVersion, isPartial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !isPartial {
		return nil, nil, err
	}
	failed = map[string]error{}
	for version, failure := range byVersion {
		failed[version.Group] = failure
	}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // The server wrote it.
		for _, r := range list.APIResources {
			if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && r.Name != "events" {
				resources = append(resources, capi.Resource{GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: true})
			}
		}
	}
	return resources, failed, nil
}
