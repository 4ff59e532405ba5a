package ordering

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

	// naming has the index of each watched kind, and homes each answer of Homes. A Secret may have
	// a thousand identities, each of which asks both.
	naming func() ([]index, error)
	homes  map[schema.GroupResource]func() ([]string, error)
}

func (c *Checker) world(ctx context.Context, req *admission.Request) *world {
	w := &world{Checker: c, ctx: ctx, req: req, homes: map[schema.GroupResource]func() ([]string, error){}}
	w.naming = sync.OnceValues(w.indexHolders)
	return w
}

var errOff = errors.New("this replica's config has deletionOrder off; a rollout may be under way")

func (w *world) kinds(test func(*kind) bool) ([]*kind, error) {
	if w.catalog == nil {
		return nil, errOff
	}
	kinds, err := w.catalog.matching(w.ctx, test)
	return kinds, w.marked(err)
}

// Find reads the object that a reference names. It tries each API group that has the kind, as vSphere has two.
func (w *world) Find(reference capi.Reference) (*capi.Object, error) {
	kinds, err := w.kinds(func(k *kind) bool { return k.MayBeMeant(reference) })
	for _, k := range kinds {
		record, err := w.Reader.Record(w.ctx, k.Type, reference.Namespace, reference.Name)
		if err != nil {
			return nil, w.marked(err)
		} else if record != nil {
			return new(capi.NewObject(&k.Type, record)), nil
		}
	}
	return nil, err
}

func keepAll(*capi.Record) bool { return true }

// list reads the objects of a resource that keep accepts. It returns none for a resource that the cluster does not serve.
func (w *world) list(resource schema.GroupResource, q kube.Query, keep func(*capi.Record) bool) ([]*capi.Object, error) {
	kinds, err := w.kinds(func(k *kind) bool { return k.GroupResource() == resource })
	if len(kinds) == 0 {
		return nil, err
	}
	return w.listType(&kinds[0].Type, q, keep)
}

func (w *world) listType(t *capi.Type, q kube.Query, keep func(*capi.Record) bool) (objects []*capi.Object, err error) {
	records, err := w.Reader.Records(w.ctx, *t, q, keep)
	for i := range records {
		objects = append(objects, new(capi.NewObject(t, &records[i])))
	}
	return objects, w.marked(client.IgnoreNotFound(err))
}

func (w *world) Objects(t capi.Type) ([]*capi.Object, error) {
	return w.listType(&t, kube.Query{}, func(r *capi.Record) bool {
		*r = *r.ForUses()
		return true
	})
}

func (w *world) Clusters(namespace string) ([]*capi.Object, error) {
	return w.list(capi.Clusters, kube.Query{Namespace: namespace}, keepAll)
}

func (w *world) IsGoing(namespace string) (bool, error) {
	record, err := w.Reader.Record(w.ctx, capi.NamespaceType, "", namespace)
	return record != nil && record.Terminating(), w.marked(err)
}

func (w *world) Machines(cluster capi.Reference) (all []*capi.Object, err error) {
	query := kube.Query{Namespace: cluster.Namespace, Selector: labels.Set{capi.ClusterNameLabel: cluster.Name}.String()}
	for _, resource := range []schema.GroupResource{capi.Machines, capi.MachinePools} {
		some, err := w.list(resource, query, keepAll)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// Naming returns the objects that name the target. For a failure domain it lists the Machines, which are too many to watch for so
// rare a delete.
func (w *world) Naming(target *capi.Object) ([]*capi.Object, error) {
	if !providers.IsFailureDomain(target.Kind) {
		indexes, err := w.naming()
		var naming []*capi.Object
		for _, byNeed := range indexes {
			naming = append(naming, byNeed[capi.Reference{Kind: target.Kind, Name: target.Meta.Name}]...)
		}
		return naming, err
	}
	isTarget := func(need capi.Reference) bool { return need.Name == target.Meta.Name }
	return w.list(capi.Machines, kube.Query{Whole: true}, func(machine *capi.Record) bool {
		*machine = *machine.ForUses()
		return slices.ContainsFunc(machine.Needs, isTarget)
	})
}

func (w *world) watched() ([]*kind, error) {
	if w.catalog == nil {
		return nil, errOff
	}
	kinds, err := w.catalog.kinds(w.ctx)
	return slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return k.holders == nil }), w.marked(err)
}

// indexHolders returns the index of each watched kind. It waits for a first list for only half of the time that is left, so
// that a user of another kind can still be read again.
func (w *world) indexHolders() (indexes []index, unread error) {
	deadline, _ := w.ctx.Deadline()
	ctx, cancel := context.WithTimeout(w.ctx, time.Until(deadline)/2)
	defer cancel()
	kinds, unread := w.watched()
	for _, k := range kinds {
		byNeed, err := k.holders.all(ctx)
		unread = errors.Join(unread, w.markedIfCut(err))
		indexes = append(indexes, byNeed)
	}
	return indexes, unread
}

func (w *world) Homes(of *capi.Type) ([]string, error) {
	resource := of.GroupResource()
	if w.homes[resource] == nil {
		w.homes[resource] = sync.OnceValues(func() ([]string, error) { return w.readHomes(resource) })
	}
	return w.homes[resource]()
}

func (w *world) readHomes(resource schema.GroupResource) ([]string, error) {
	crd, err := w.Reader.CRD(w.ctx, resource)
	if err != nil {
		return nil, w.marked(err)
	}
	managers, err := w.Reader.Managers(w.ctx)
	return crd.Homes(managers.Of(crd, policy.Any)), w.marked(err)
}

func (w *world) May(right policy.Permission, namespace string) (bool, error) {
	allowed, err := review.Authorized(w.ctx, w.Reviews, w.req.UserInfo, right, types.NamespacedName{Namespace: namespace})
	return allowed, w.marked(err)
}

// Ready makes each read that a check depends on, and returns how many kinds of providers it watches.
func (c *Checker) Ready(ctx context.Context) (watched int, err error) {
	w := c.world(ctx, nil)
	nothing := capi.Reference{Namespace: metav1.NamespaceDefault, Kind: capi.ClusterKind, Name: "topology-guard-probe"}
	if _, err := w.Find(nothing); err != nil {
		return 0, err
	}
	if _, err := w.Machines(nothing); err != nil {
		return 0, err
	}
	if _, err := w.Clusters(nothing.Namespace); err != nil {
		return 0, err
	}
	if _, err := w.naming(); err != nil {
		return 0, err
	}
	kinds, err := w.watched()
	return len(kinds), err
}
