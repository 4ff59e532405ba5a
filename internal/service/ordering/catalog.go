package ordering

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/order"
)

const (
	// freshFor lets the deletes of one burst share a reading of discovery.
	freshFor = time.Second
	// rediscoverEvery has a new provider's objects listed before a delete has to wait for them.
	rediscoverEvery = time.Minute
)

// kind is one that the cluster serves.
type kind struct {
	discovery.Resource
	// holders is nil for Cluster API's own kinds, which name no credentials.
	holders *holders
}

func (k *kind) read(obj *unstructured.Unstructured) order.Object {
	return order.FromMetadata(k.GroupResource(), k.Kind, obj).WithContent(obj.Object)
}

// catalog has the kinds of Cluster API and its providers, and keeps a watch on each of the providers'.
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
func (c *catalog) discover(ctx context.Context) ([]discovery.Resource, error) {
	groups := append([]string{clusterapi.Group}, c.Config.DeletionOrder.Groups...)
	byGroup := make([][]discovery.Resource, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() (err error) {
			byGroup[i], err = discovery.Group(ctx, c.Discovery, group)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Concat(byGroup...), func(r discovery.Resource) bool { return clusterapi.IsTemplate(r.Kind) }), nil
}

// follow starts the watches of new kinds and versions, and ends those of the ones that have gone.
func (c *catalog) follow(served []discovery.Resource) {
	before := map[discovery.Resource]*kind{}
	for _, k := range c.known {
		before[k.Resource] = k
	}
	c.known = nil
	for _, resource := range served {
		k := before[resource]
		delete(before, resource)
		if k == nil {
			k = &kind{Resource: resource}
		}
		if k.holders == nil && resource.Group != clusterapi.Group {
			k.holders = watchHolders(c.running, k, c.Dynamic.Resource(resource.GroupVersionResource), c.Errors)
		}
		c.known = append(c.known, k)
	}
	for _, gone := range before {
		if gone.holders != nil {
			gone.holders.stop()
		}
	}
}
