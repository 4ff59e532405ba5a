package deletecheck

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/kube"
)

const (
	// rediscoverEvery has a new provider's objects listed long before it can have made a machine.
	rediscoverEvery = 15 * time.Second
	// discoveryTimeout bounds one reading of discovery.
	discoveryTimeout = 10 * time.Second
	// longestStart is how long a replica waits for its first lists before it is ready. One may hang on a provider's conversion webhook.
	longestStart = 30 * time.Second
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

	// known is nil until discovery has first been read.
	known atomic.Pointer[[]*kind]
	// turn guards a refresh. Unlike a mutex, it lets a request give up waiting.
	turn *semaphore.Weighted
	// asOf is when the last reading of discovery began.
	asOf time.Time
	// hasStarted says that the first list of each kind has ended, well or badly, or that longestStart has passed.
	hasStarted atomic.Bool
}

func newCatalog(ctx context.Context, o Options) *catalog {
	c := &catalog{Options: o, running: ctx, turn: semaphore.NewWeighted(1)}
	go c.run(ctx)
	return c
}

func (c *catalog) run(ctx context.Context) {
	starting, cancel := context.WithTimeout(ctx, longestStart)
	defer cancel()
	c.rediscover(starting)
	watched, _ := c.watched() // If discovery has failed, there is no list to wait for.
	for _, kind := range watched {
		kind.awaitFirstList(starting)
	}
	c.hasStarted.Store(true)

	// Until discovery has first been read no Secret can be checked, so that is tried more often.
	isKnown := func(ctx context.Context) (bool, error) { return c.known.Load() != nil || c.rediscover(ctx), nil }
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, isKnown) // It fails only when the service stops.
	_ = wait.PollUntilContextCancel(ctx, rediscoverEvery, false, func(ctx context.Context) (bool, error) {
		c.rediscover(ctx)
		return false, nil
	})
}

// rediscover reports whether it has read discovery. If not, what was known stays, and a delete that needs more tries again.
func (c *catalog) rediscover(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	_, err := c.refresh(ctx, time.Now())
	return err == nil
}

// lastKnown waits for nothing.
func (c *catalog) lastKnown() []*kind { return ptr.Deref(c.known.Load(), nil) }

var errUndiscovered = errors.New("the providers' kinds have yet to be discovered")

// watched returns the holders of each kind that has any.
func (c *catalog) watched() (all []*holders, _ error) {
	if c.known.Load() == nil {
		return nil, errUndiscovered
	}
	for _, k := range c.lastKnown() {
		if k.holders != nil {
			all = append(all, k.holders)
		}
	}
	return all, nil
}

// refresh returns the kinds as they were at that time or later. The deletes of one burst share a reading.
func (c *catalog) refresh(ctx context.Context, notBefore time.Time) ([]*kind, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	if c.asOf.Before(notBefore) {
		began := time.Now()
		served, err := c.discover(ctx)
		if err != nil {
			return nil, err
		}
		c.asOf = began
		c.known.Store(new(c.follow(served)))
	}
	return c.lastKnown(), nil
}

// discover returns the served kinds of Cluster API, its providers and their operators.
func (c *catalog) discover(ctx context.Context) ([]capi.Type, error) {
	groups := sets.New(c.Config.DeletionOrder.AllGroups()...)
	if c.Config.DeletionOrder.Secrets {
		groups.Insert(providers.OperatorGroups()...)
	}
	byGroup := make([][]capi.Type, len(groups))
	var reads errgroup.Group
	for i, group := range sets.List(groups) {
		reads.Go(func() (err error) {
			byGroup[i], err = c.discoverGroup(ctx, group)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(byGroup...), nil
}

func (c *catalog) discoverGroup(ctx context.Context, group string) (all []capi.Type, _ error) {
	resources, err := kube.Served(ctx, c.Reader.Discovery, group)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources {
		t, err := c.typeOf(ctx, resource)
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

// typeOf reads the CRD of a new kind that no provider's facts describe, as the finalizers of such a kind may be named after the
// CRD's provider label.
func (c *catalog) typeOf(ctx context.Context, resource capi.Resource) (capi.Type, error) {
	if known := c.find(resource); known != nil {
		return known.Type, nil
	}
	if !slices.Contains(c.Config.DeletionOrder.AllGroups(), resource.Group) {
		return capi.NewType(resource, capi.Other), nil
	}
	t := capi.NewType(resource, capi.Own)
	if _, facts := t.Facts(); !facts.IsGuess || !c.isWatched(t) {
		return t, nil
	}
	crd, err := c.Reader.CRD(ctx, t.GroupResource())
	t.Provider = crd.Provider
	return t, client.IgnoreNotFound(err)
}

func (c *catalog) find(resource capi.Resource) *kind {
	known := c.lastKnown()
	if i := slices.IndexFunc(known, func(k *kind) bool { return k.API() == resource }); i >= 0 {
		return known[i]
	}
	return nil
}

// isWatched leaves out addresses and add-ons, which are many and hold no machine.
func (c *catalog) isWatched(t capi.Type) bool {
	return t.MayNeed() && !slices.Contains(capi.AccessoryGroups, t.Group)
}

// follow starts a watch for each new kind or version, and ends the watch of a kind that has been gone for a while.
func (c *catalog) follow(served []capi.Type) (known []*kind) {
	before := c.lastKnown()
	for _, t := range served {
		k := c.find(t.API())
		if k == nil {
			k = c.newKind(t)
		}
		k.lastServed = c.asOf
		known = append(known, k)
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

func (c *catalog) newKind(t capi.Type) *kind {
	k := &kind{Type: t}
	if c.isWatched(t) {
		k.holders = watchHolders(c.running, &k.Type, c.Options)
	}
	return k
}
