package ordering

import (
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// world is the order.World of one request, and lives no longer than that.
type world struct {
	*Checker
	ctx context.Context
	req *admission.Request
}

func (c *Checker) world(ctx context.Context, req *admission.Request) world { return world{c, ctx, req} }

var errOff = errors.New("this replica's config has deletionOrder off; a rollout may be under way")

func (w world) kinds() ([]*kind, error) {
	if w.catalog == nil {
		return nil, errOff
	}
	return w.catalog.kinds(w.ctx)
}

// served returns the first resource that matches, or nil if the cluster has none.
func (w world) served(matches func(discovery.Resource) bool) (*discovery.Resource, error) {
	kinds, err := w.kinds()
	if i := slices.IndexFunc(kinds, func(k *kind) bool { return matches(k.Resource) }); i >= 0 {
		return &kinds[i].Resource, nil
	}
	return nil, err
}

// Find tries each group that has the kind, as vSphere's two do.
func (w world) Find(reference clusterapi.Reference) (*order.Object, error) {
	kinds, err := w.kinds()
	for _, k := range kinds {
		if k.Kind != reference.Kind || k.Kind == "Cluster" && k.Group != clusterapi.Group {
			continue
		}
		found, err := w.Dynamic.Resource(k.GroupVersionResource).Namespace(k.In(reference.Namespace)).
			Get(w.ctx, reference.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		return new(k.read(found)), nil
	}
	return nil, err
}

func (w world) Members(resource schema.GroupResource, cluster clusterapi.Reference) (members []order.Object, err error) {
	served, err := w.served(func(r discovery.Resource) bool { return r.GroupResource() == resource })
	if served == nil {
		return nil, err
	}
	list, err := w.Metadata.Resource(served.GroupVersionResource).Namespace(cluster.Namespace).
		List(w.ctx, metav1.ListOptions{LabelSelector: labels.Set{clusterapi.ClusterNameLabel: cluster.Name}.String()})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		members = append(members, order.FromMetadata(resource, served.Kind, &list.Items[i]))
	}
	return members, nil
}

func (w world) Holders() (holders []*order.Object, unread error) {
	kinds, unread := w.kinds()
	for _, k := range kinds {
		if k.holders == nil {
			continue
		}
		more, err := k.holders.all(w.ctx)
		holders = append(holders, more...)
		unread = errors.Join(unread, err)
	}
	return holders, unread
}

var (
	crds        = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
	deployments = appsv1.SchemeGroupVersion.WithResource("deployments")
)

func (w world) HasManager(namespace string, of schema.GroupResource) (bool, error) {
	crd, err := w.Metadata.Resource(crds).Get(w.ctx, of.String(), metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	// A provider's webhook is its manager, so the certificate of that is beside it, with or without clusterctl's labels.
	if strings.HasPrefix(crd.Annotations["cert-manager.io/inject-ca-from"], namespace+"/") {
		return true, nil
	}
	provider := crd.Labels[clusterapi.ProviderLabel]
	if provider == "" {
		return false, nil
	}
	list, err := w.Metadata.Resource(deployments).Namespace(namespace).
		List(w.ctx, metav1.ListOptions{LabelSelector: labels.Set{clusterapi.ProviderLabel: provider}.String()})
	return err == nil && len(list.Items) > 0, err
}

func (w world) May(right policy.Permission, namespace string) (bool, error) {
	return review.Authorized(w.ctx, w.Reviews, w.req.UserInfo, right, types.NamespacedName{Namespace: namespace})
}

// Ready makes each read that a check depends on, and returns how many kinds of providers it watches.
func (c *Checker) Ready(ctx context.Context) (watched int, err error) {
	w := c.world(ctx, nil)
	kinds, err := w.kinds()
	if err != nil {
		return 0, err
	}
	for _, k := range kinds {
		if k.holders != nil {
			watched++
		}
	}
	nothing := clusterapi.Reference{Namespace: metav1.NamespaceDefault, Kind: "Cluster", Name: "topology-guard-probe"}
	if _, err := w.Find(nothing); err != nil {
		return 0, err
	}
	for _, resource := range []schema.GroupResource{clusterapi.Machines, clusterapi.MachinePools} {
		if _, err := w.Members(resource, nothing); err != nil {
			return 0, err
		}
	}
	_, err = w.Holders()
	return watched, err
}
