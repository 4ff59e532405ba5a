package ordering

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/kube"
)

const (
	// rediscoverEvery has a new provider's objects listed long before it can have made a machine.
	rediscoverEvery = 15 * time.Second
	// freshFor lets the deletes of one burst share a reading of discovery.
	freshFor = time.Second
	// forgetAfter outlasts the time in which an API server that has restarted lists only some of its kinds.
	forgetAfter = time.Minute
)

// kind is a kind that the cluster serves.
type kind struct {
	capi.Type
	// holders is nil for a kind that names nothing which a deletion needs.
	holders    *holders
	lastServed time.Time
}

// catalog has the kinds of Cluster API and its providers, and keeps a watch on each that can name credentials.
type catalog struct {
	Options
	// running bounds the watches.
	running context.Context

	// answered is called whenever the API server has answered.
	answered func()

	// known is nil until discovery has first been read.
	known atomic.Pointer[[]*kind]
	// turn guards a refresh. Unlike a mutex, it lets a request give up waiting.
	turn *semaphore.Weighted
	asOf time.Time
}

func newCatalog(ctx context.Context, o Options, answered func()) *catalog {
	c := &catalog{Options: o, running: ctx, answered: answered, turn: semaphore.NewWeighted(1)}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, _ = c.refresh(ctx) // What was known stays, and a delete that needs more tries again.
	}, rediscoverEvery)
	return c
}

// kinds returns what was last known, so that a delete seldom waits for discovery.
func (c *catalog) kinds(ctx context.Context) ([]*kind, error) {
	if known := c.known.Load(); known != nil {
		return *known, nil
	}
	return c.refresh(ctx)
}

// matching returns the kinds that pass the test. If no known kind does, it reads discovery again.
func (c *catalog) matching(ctx context.Context, test func(*kind) bool) ([]*kind, error) {
	kinds, err := c.kinds(ctx)
	if err == nil && !slices.ContainsFunc(kinds, test) {
		kinds, err = c.refresh(ctx)
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return !test(k) }), err
}

func (c *catalog) refresh(ctx context.Context) ([]*kind, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	if time.Since(c.asOf) >= freshFor {
		served, err := c.discover(ctx)
		if err != nil {
			return nil, err
		}
		c.answered()
		c.asOf = time.Now()
		c.known.Store(new(c.follow(served)))
	}
	return *c.known.Load(), nil
}

// discover returns the served kinds other than templates, which have no finalizer and so need nothing.
func (c *catalog) discover(ctx context.Context) ([]capi.Resource, error) {
	groups := sets.List(c.ownGroups())
	if c.Config.DeletionOrder.Secrets {
		groups = sets.List(c.ownGroups().Insert(providers.OperatorGroups()...))
	}
	byGroup := make([][]capi.Resource, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() (err error) {
			byGroup[i], err = kube.Served(ctx, c.Reader.Discovery, group)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Concat(byGroup...), func(r capi.Resource) bool { return capi.IsTemplate(r.Kind) }), nil
}

func (c *catalog) ownGroups() sets.Set[string] {
	return sets.New(c.Config.DeletionOrder.Groups...).Insert(capi.Group)
}

// follow starts a watch for each new kind or version, and ends the watch of a kind that has been gone for a while.
func (c *catalog) follow(served []capi.Resource) (known []*kind) {
	before := ptr.Deref(c.known.Load(), nil)
	for _, resource := range served {
		if i := slices.IndexFunc(before, func(k *kind) bool { return k.API() == resource }); i >= 0 {
			known = append(known, before[i])
		} else {
			known = append(known, c.newKind(resource))
		}
		known[len(known)-1].lastServed = c.asOf
	}
	for _, k := range before {
		switch absence := c.asOf.Sub(k.lastServed); {
		case absence == 0:
		case absence < forgetAfter:
			known = append(known, k)
		case k.holders != nil:
			k.holders.stop()
		}
	}
	return known
}

func (c *catalog) newKind(resource capi.Resource) *kind {
	k := &kind{Type: capi.NewType(resource, capi.Other)}
	if c.ownGroups().Has(resource.Group) {
		k.Role = capi.Own
	}
	if k.MayNeed() {
		k.holders = watchHolders(c.running, &k.Type, c.Options)
	}
	return k
}
