// Package kube reads a cluster: discovery, kinds and paging, and the installation in it. It returns every error.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// Cluster is a connection that is known to work.
type Cluster struct {
	client.WithWatch
	Reader
	Config   *rest.Config
	Metadata metadata.Interface
	Dynamic  dynamic.Interface
	Version  *version.Info
}

// Connect fails at once if the server cannot be reached.
func Connect(config *rest.Config) (*Cluster, error) {
	c := &Cluster{Config: config, Reader: Reader{PageSize: 500}}
	var err error
	if c.Discovery, err = clientdiscovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	if c.Version, err = c.Discovery.ServerVersion(); err != nil {
		return nil, fmt.Errorf("cannot reach the cluster at %s: %w", config.Host, err)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), certmanagerv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if c.WithWatch, err = client.NewWithWatch(config, client.Options{Scheme: scheme}); err != nil {
		return nil, err
	}
	if c.Metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.Dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	return c, nil
}

// Skew is how far the API server's clock is ahead of ours. It is zero if that is too little to tell, or unknown.
func (c *Cluster) Skew(ctx context.Context) time.Duration {
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return 0
	}
	url := c.Discovery.RESTClient().Get().AbsPath("/version").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url.String(), nil)
	if err != nil {
		return 0
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	date, err := http.ParseTime(response.Header.Get("Date"))
	if skew := time.Until(date); err == nil && skew.Abs() > 5*time.Second {
		return skew
	}
	return 0
}

// Find returns the resource's preferred version, or ErrAbsent.
func (c *Cluster) Find(ctx context.Context, resource schema.GroupResource) (capi.Resource, error) {
	return Find(ctx, c.Discovery, resource)
}

// NamespaceTest reports whether a webhook's namespaceSelector lets it see an object.
type NamespaceTest func(schema.GroupResource, *metav1.ObjectMeta) bool

// Guarded returns that test for a selector.
func (c *Cluster) Guarded(ctx context.Context, selector labels.Selector) (NamespaceTest, error) {
	if selector.Empty() {
		return func(schema.GroupResource, *metav1.ObjectMeta) bool { return true }, nil
	}
	matching := sets.New("") // An object that has no namespace is always seen.
	namespaces := capi.Resource{GroupVersionResource: capi.Namespaces.WithVersion("v1")}
	err := c.EachMetadata(ctx, Query{Resource: namespaces, Selector: selector.String()}, func(namespace *metav1.ObjectMeta) error {
		matching.Insert(namespace.Name)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return func(resource schema.GroupResource, obj *metav1.ObjectMeta) bool {
		return matching.Has(capi.NamespaceOf(resource, obj))
	}, nil
}
