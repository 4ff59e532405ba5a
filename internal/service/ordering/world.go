package ordering

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/kube"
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

// Find tries each group that has the kind, as vSphere's two do.
func (w world) Find(reference capi.Reference) (*capi.Object, error) {
	kinds, err := w.kinds()
	for _, k := range kinds {
		if !k.MayBeMeant(reference) {
			continue
		}
		record, err := w.Reader.Record(w.ctx, k.Type, reference.Namespace, reference.Name)
		if err != nil {
			return nil, err
		} else if record != nil {
			return new(capi.NewObject(&k.Type, record)), nil
		}
	}
	return nil, err
}

// list returns nothing for a resource that the cluster does not serve.
func (w world) list(resource schema.GroupResource, q kube.Query, keep func(*capi.Record) bool) (objects []*capi.Object, err error) {
	kinds, err := w.kinds()
	i := slices.IndexFunc(kinds, func(k *kind) bool { return k.GroupResource() == resource })
	if i < 0 {
		return nil, err
	}
	records, err := w.Reader.Records(w.ctx, kinds[i].Type, q, keep)
	for j := range records {
		objects = append(objects, new(capi.NewObject(&kinds[i].Type, &records[j])))
	}
	return objects, err
}

func (w world) Machines(cluster capi.Reference) (all []*capi.Object, err error) {
	query := kube.Query{Namespace: cluster.Namespace, Selector: labels.Set{capi.ClusterNameLabel: cluster.Name}.String()}
	for _, resource := range []schema.GroupResource{capi.Machines, capi.MachinePools} {
		some, err := w.list(resource, query, func(*capi.Record) bool { return true })
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// Naming lists the Machines when it must, as they are too many to watch for the rare delete of a failure domain.
func (w world) Naming(target *capi.Object) ([]*capi.Object, error) {
	if !providers.IsFailureDomain(target.Kind) {
		return w.holders()
	}
	isTarget := func(need capi.Reference) bool { return need.Name == target.Meta.Name }
	return w.list(capi.Machines, kube.Query{Whole: true}, func(machine *capi.Record) bool {
		*machine = *machine.ForUses()
		return slices.ContainsFunc(machine.Needs, isTarget)
	})
}

func (w world) holders() (holders []*capi.Object, unread error) {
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

func (w world) Homes(of *capi.Type) ([]string, error) {
	crd, err := w.Reader.CRD(w.ctx, of.GroupResource())
	if err != nil {
		return nil, err
	}
	managers, err := w.Reader.Managers(w.ctx)
	return crd.Homes(managers.Of(crd, policy.Any)), err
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
	nothing := capi.Reference{Namespace: metav1.NamespaceDefault, Kind: capi.ClusterKind, Name: "topology-guard-probe"}
	if _, err := w.Find(nothing); err != nil {
		return 0, err
	}
	if _, err := w.Machines(nothing); err != nil {
		return 0, err
	}
	_, err = w.holders()
	return watched, err
}
