package ordering

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/kube"
)

const (
	// freshFor lets the deletes of one burst share a reading of discovery.
	freshFor = time.Second
	// rediscoverEvery has a new provider's objects listed before a delete has to wait for them.
	rediscoverEvery = time.Minute
)

// kind is one that the cluster serves.
type kind struct {
	capi.Type
	// holders is nil for a kind that names nothing which a deletion needs.
	holders *holders
}

// catalog has the kinds of Cluster API and its providers, and keeps a watch on each that can name credentials.
type catalog struct {
	Options
	// running bounds the watches.
	running context.Context

	// turn guards the rest. Unlike a mutex, it lets a request give up waiting.
	turn  *semaphore.Weighted
	known []*kind
	asOf  time.Time
}

func newCatalog(ctx context.Context, o Options) *catalog {
	c := &catalog{Options: o, running: ctx, turn: semaphore.NewWeighted(1)}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, _ = c.kinds(ctx) // The next delete tries again, and reports a failure.
	}, rediscoverEvery)
	return c
}

func (c *catalog) kinds(ctx context.Context) ([]*kind, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	if time.Since(c.asOf) < freshFor {
		return c.known, nil
	}
	served, err := c.discover(ctx)
	if err != nil {
		return nil, err
	}
	c.follow(served)
	c.asOf = time.Now()
	return c.known, nil
}

// discover leaves out the templates. They have no finalizer, and so need nothing.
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

// follow starts the watches of new kinds and versions, and ends those of the ones that have gone.
func (c *catalog) follow(served []capi.Resource) {
	before := map[capi.Resource]*kind{}
	for _, k := range c.known {
		before[k.API()] = k
	}
	c.known = nil
	for _, resource := range served {
		k := before[resource]
		delete(before, resource)
		if k == nil {
			k = &kind{Type: capi.NewType(resource, capi.Other)}
			if c.ownGroups().Has(resource.Group) {
				k.Role = capi.Own
			}
		}
		if k.holders == nil && k.MayNeed() {
			k.holders = watchHolders(c.running, &k.Type, c.Options)
		}
		c.known = append(c.known, k)
	}
	for _, gone := range before {
		if gone.holders != nil {
			gone.holders.stop()
		}
	}
}
