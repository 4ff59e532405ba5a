package deletecheck

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// world is the deletes.World of one request, and lives no longer than that.
type world struct {
	*Checker
	user    authenticationv1.UserInfo
	arrived time.Time
	// ctx bounds its reads, and brief those of Briefly.
	ctx, brief context.Context

	// naming has the index of each watched kind, and homes each answer of Homes. A Secret may have a thousand identities, each
	// of which asks both.
	naming func() ([]index, error)
	homes  map[schema.GroupResource]func() ([]string, error)
	// ahead has the lists that were begun before they were asked for.
	ahead map[listing]deletes.Objects
}

// listing is what a List asks for.
type listing struct {
	resource            schema.GroupResource
	namespace, selector string
}

// newWorld returns one whose reads end within the patience. Call done when the request has been answered.
func (c *Checker) newWorld(ctx context.Context, user authenticationv1.UserInfo, patience time.Duration) (w *world, done func()) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	// A read that hangs on a provider's conversion webhook must leave time for the others.
	brief, cancelBrief := context.WithTimeout(ctx, patience/3)
	w = &world{
		Checker: c, user: user, arrived: time.Now(), ctx: ctx, brief: brief, homes: map[schema.GroupResource]func() ([]string, error){},
	}
	w.naming = sync.OnceValues(w.indexHolders)
	return w, func() {
		cancelBrief()
		cancel()
	}
}

func (w *world) Briefly() capi.Lookups {
	hurried := *w
	hurried.ctx = w.brief
	return &hurried
}

var errOff = errors.New("this replica's config has deletionOrder off; a rollout may be under way")

// kinds returns the served kinds that pass the test. That there is none is known only from a reading of discovery that is newer
// than the request.
func (w *world) kinds(test func(*kind) bool) ([]*kind, error) {
	if w.catalog == nil {
		return nil, errOff
	}
	kinds := w.catalog.lastKnown()
	var err error
	if !slices.ContainsFunc(kinds, test) {
		kinds, err = w.catalog.refresh(w.ctx, w.arrived)
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return !test(k) }), err
}

func (w *world) Serves(group string) bool {
	return slices.Contains(w.Config.DeletionOrder.AllGroups(), group)
}

// Find reads the object that a reference names. It tries each API group that has the kind, as vSphere has two.
func (w *world) Find(reference capi.Reference) (*capi.Object, error) {
	kinds, err := w.kinds(func(k *kind) bool { return k.MayBeMeant(reference) })
	for _, k := range kinds {
		record, err := w.Reader.Record(w.ctx, k.Type, reference.Namespace, reference.Name)
		if err != nil {
			return nil, err
		} else if record != nil {
			return new(capi.NewObject(&k.Type, record)), nil
		}
	}
	return nil, err
}

func (w *world) List(resource schema.GroupResource, namespace string, selector labels.Selector) deletes.Objects {
	if begun := w.ahead[listing{resource, namespace, selector.String()}]; begun != nil {
		return begun
	}
	return w.listResource(resource, kube.Query{Namespace: namespace, Selector: selector.String()})
}

// listMachinesAhead begins the list that the delete of a provider's cluster waits for, so that it runs while the Cluster is read.
func (w *world) listMachinesAhead(cluster capi.Reference) {
	members := deletes.Members(cluster.Name)
	list := w.List(capi.Machines, cluster.Namespace, members)
	read := sync.OnceValues(func() ([]*capi.Object, error) { return deletes.Collect(list) })
	go read() //nolint:errcheck // Whoever asks for the list gets the error.
	w.ahead = map[listing]deletes.Objects{{capi.Machines, cluster.Namespace, members.String()}: func(yield func(*capi.Object, error) bool) {
		machines, err := read()
		for _, machine := range machines {
			if !yield(machine, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}}
}

func (w *world) All(defined capi.Type) deletes.Objects {
	defined.Role = capi.Own // The filter sends only the CRDs of the groups that are checked.
	return w.listType(&defined, kube.Query{})
}

// listResource yields nothing for a resource that the cluster does not serve.
func (w *world) listResource(resource schema.GroupResource, q kube.Query) deletes.Objects {
	kinds, err := w.kinds(func(k *kind) bool { return k.GroupResource() == resource })
	if len(kinds) > 0 {
		return w.listType(&kinds[0].Type, q)
	}
	return func(yield func(*capi.Object, error) bool) {
		if err != nil {
			yield(nil, err)
		}
	}
}

var errEnough = errors.New("the caller has seen enough")

func (w *world) listType(t *capi.Type, q kube.Query) deletes.Objects {
	q.Resource = t.API()
	return func(yield func(*capi.Object, error) bool) {
		err := w.Reader.Each(w.ctx, q, func(raw []byte) error {
			record, err := capi.Decode(*t, raw)
			if err == nil && !yield(new(capi.NewObject(t, &record)), nil) {
				return errEnough
			}
			return err
		})
		if client.IgnoreNotFound(err) != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

func (w *world) IsGoing(namespace string) (bool, error) {
	record, err := w.Reader.Record(w.ctx, capi.NamespaceType, "", namespace)
	return record != nil && record.Terminating(), err
}

// Machines returns no more than one, which settles whether there are any.
func (w *world) Machines(cluster capi.Reference) ([]*capi.Object, error) {
	members := deletes.Members(cluster.Name)
	for _, resource := range []schema.GroupResource{capi.Machines, capi.MachinePools} {
		for machine, err := range w.List(resource, cluster.Namespace, members) {
			if err != nil {
				return nil, err
			}
			return []*capi.Object{machine}, nil
		}
	}
	return nil, nil
}

// Naming returns the objects that name the target.
func (w *world) Naming(target *capi.Object) (naming []*capi.Object, _ error) {
	if providers.IsFailureDomain(target.Kind) {
		return w.machinesIn(target.Meta.Name)
	}
	indexes, err := w.naming()
	for _, byNeed := range indexes {
		naming = append(naming, byNeed[capi.Reference{Kind: target.Kind, Name: target.Meta.Name}]...)
	}
	return naming, err
}

// machinesIn lists Machines until it has one that needs the failure domain. They are too many to watch for so rare a delete.
func (w *world) machinesIn(failureDomain string) ([]*capi.Object, error) {
	isTarget := func(need capi.Reference) bool { return need.Name == failureDomain }
	for machine, err := range w.listResource(capi.Machines, kube.Query{Whole: true}) {
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(machine.Needs, isTarget) && len(machine.Owned) > 0 {
			return []*capi.Object{machine}, nil
		}
	}
	return nil, nil
}

func (w *world) NamedIn(namespace string) ([]capi.Reference, error) {
	indexes, err := w.naming()
	named := sets.New[capi.Reference]()
	for _, byNeed := range indexes {
		for _, holders := range byNeed {
			for _, holder := range holders {
				named.Insert(holder.NeedsIn(namespace)...)
			}
		}
	}
	return slices.SortedFunc(slices.Values(named.UnsortedList()), capi.Reference.Compare), err
}

// indexHolders returns the index of each watched kind as it was last known, and an error if any may be out of date.
func (w *world) indexHolders() (indexes []index, unread error) {
	if w.catalog == nil {
		return nil, errOff
	}
	watched, unread := w.catalog.watched()
	for _, kind := range watched {
		byNeed, err := kind.all()
		unread = errors.Join(unread, err)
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
		return nil, client.IgnoreNotFound(err)
	}
	managers, err := w.Reader.Managers(w.ctx)
	return crd.Homes(managers.Of(crd, policy.Any)), err
}

func (w *world) IsTool(namespace string) (bool, error) {
	return review.IsTool(w.ctx, w.Reviews, w.user, namespace)
}

func (w *world) May(right policy.Permission, namespace string) (bool, error) {
	return review.Authorized(w.ctx, w.Reviews, w.user, right, types.NamespacedName{Namespace: namespace})
}

// Probe makes each read that a check depends on, and returns how many kinds of providers the replica watches.
func (c *Checker) Probe(ctx context.Context, patience time.Duration) (watched int, err error) {
	w, done := c.newWorld(ctx, authenticationv1.UserInfo{}, patience)
	defer done()
	nothing := capi.Reference{Namespace: metav1.NamespaceDefault, Kind: capi.ClusterKind, Name: "topology-guard-probe"}
	if _, err := w.Find(nothing); err != nil {
		return 0, err
	}
	if _, err := w.Machines(nothing); err != nil {
		return 0, err
	}
	indexes, err := w.naming()
	return len(indexes), err
}
