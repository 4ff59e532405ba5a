package kube

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// BuiltIn returns a query for the whole objects of a resource that every cluster serves in v1.
func BuiltIn(group, resource string) Query {
	version := schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}
	return Query{Resource: capi.Resource{GroupVersionResource: version, Namespaced: true}, Whole: true}
}

// EachAs visits each object as a T.
func EachAs[T any](ctx context.Context, c *Reader, q Query, visit func(*T)) error {
	return c.Each(ctx, q, func(raw []byte) error {
		var obj T
		if err := json.Unmarshal(raw, &obj); err != nil {
			return err
		}
		visit(&obj)
		return nil
	})
}

// EachCRD visits the metadata of every CRD, in the order of their names.
func (c *Reader) EachCRD(ctx context.Context, visit func(*metav1.ObjectMeta)) error {
	query := BuiltIn("apiextensions.k8s.io", "customresourcedefinitions")
	query.Whole = false
	return EachAs(ctx, c, query, func(crd *metav1.PartialObjectMetadata) { visit(&crd.ObjectMeta) })
}

// CRD reads one, by its resource.
func (c *Reader) CRD(ctx context.Context, resource schema.GroupResource) (capi.CRD, error) {
	raw, err := c.One(ctx, Query{Resource: capi.CRDType.API()}, resource.String())
	var stored metav1.PartialObjectMetadata
	if err == nil {
		err = json.Unmarshal(raw, &stored)
	}
	crd, _ := capi.ReadCRD(&stored.ObjectMeta)
	return crd, err
}

// CRDs returns the CRDs of Cluster API and its providers, sorted by name.
func (c *Reader) CRDs(ctx context.Context) (crds []capi.CRD, err error) {
	err = c.EachCRD(ctx, func(meta *metav1.ObjectMeta) {
		if crd, ours := capi.ReadCRD(meta); ours {
			crds = append(crds, crd)
		}
	})
	return crds, err
}

// Managers finds every provider's by clusterctl's label, and the core one by the names that distributions give it too.
func (c *Reader) Managers(ctx context.Context) (managers capi.Managers, err error) {
	labelled := BuiltIn("apps", "deployments")
	labelled.Selector = capi.ProviderLabel
	queries := []Query{labelled}
	for _, name := range capi.ManagerNames {
		named := BuiltIn("apps", "deployments")
		named.Fields = "metadata.name=" + name
		queries = append(queries, named)
	}
	for _, query := range queries {
		if err := EachAs(ctx, c, query, func(d *appsv1.Deployment) {
			m := capi.NewManager(d)
			if m.Provider != "" && !slices.ContainsFunc(managers, m.Is) {
				managers = append(managers, m)
			}
		}); err != nil {
			return nil, err
		}
	}
	return managers, nil
}

// Deployments returns all that could be a manager, for a controller that has no label.
func (c *Reader) Deployments(ctx context.Context) (all capi.Managers, err error) {
	err = EachAs(ctx, c, BuiltIn("apps", "deployments"), func(d *appsv1.Deployment) { all = append(all, capi.NewManager(d)) })
	return all, err
}

// Leases returns every Lease but the nodes'.
func (c *Reader) Leases(ctx context.Context) (all []capi.Lease, err error) {
	query := BuiltIn("coordination.k8s.io", "leases")
	query.Fields = "metadata.namespace!=" + corev1.NamespaceNodeLease
	err = EachAs(ctx, c, query, func(lease *coordinationv1.Lease) { all = append(all, capi.NewLease(lease)) })
	return all, err
}

// Webhooks returns the entries of every configuration of that kind.
func (c *Reader) Webhooks(ctx context.Context, kind string) (all []capi.Webhook, err error) {
	err = c.Each(ctx, BuiltIn("admissionregistration.k8s.io", strings.ToLower(kind)+"s"), func(raw []byte) error {
		entries, err := capi.ReadWebhooks(kind, raw)
		all = append(all, entries...)
		return err
	})
	return all, err
}

// Services looks up the Services that the webhooks call.
func (c *Reader) Services(ctx context.Context, webhooks []capi.Webhook) (services []capi.Service, err error) {
	for _, w := range webhooks {
		if w.Service.Name == "" || slices.ContainsFunc(services, func(s capi.Service) bool { return s.ServiceName == w.Service }) {
			continue
		}
		service, err := c.service(ctx, w.Service)
		if err != nil {
			return nil, err
		}
		services = append(services, service)
	}
	return services, nil
}

func (c *Reader) service(ctx context.Context, name capi.ServiceName) (capi.Service, error) {
	query := BuiltIn("", "services")
	query.Namespace = name.Namespace
	raw, err := c.One(ctx, query, name.Name)
	if apierrors.IsNotFound(err) {
		return capi.Service{ServiceName: name, Gone: true}, nil
	}
	var service corev1.Service
	if err == nil {
		err = json.Unmarshal(raw, &service)
	}
	return capi.Service{ServiceName: name, Selector: service.Spec.Selector}, err
}
