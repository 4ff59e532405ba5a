package evidence

import (
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// BlockerSince is when the object became a blocker, was unpaused, or got its controller back. If in doubt it errs on the late side.
func (c *Case) BlockerSince(o *graph.Object) time.Time {
	since, known := c.becameBlocker(o)
	if seen, remembered := c.FirstSeen[o.Meta.UID]; remembered {
		since = seen // Its controller's failed tries may have changed its conditions since.
	} else if !known {
		return c.Now
	}
	return snapshot.Latest(since, c.resumed(o))
}

// waited is how long it has been the blocker, or if that is not known, terminating.
func (c *Case) waited(o *graph.Object) time.Duration {
	if since, known := c.becameBlocker(o); !known && c.FirstSeen[o.Meta.UID].IsZero() {
		return c.Now.Sub(snapshot.Latest(since, c.resumed(o)))
	}
	return c.Now.Sub(c.BlockerSince(o))
}

// becameBlocker goes by when the objects that it waited for went, which leaves a mark in Cluster API's conditions.
func (c *Case) becameBlocker(o *graph.Object) (since time.Time, known bool) {
	if o.IsCore() {
		return snapshot.Latest(o.Since(), o.Changed()), !c.mayHaveJustLostChildren(o)
	}
	if cluster, _ := c.ClusterOf(o); cluster != nil && (capi.IsProviderCluster(o.Kind) || capi.IsControlPlane(o.Kind)) {
		return snapshot.Latest(o.Since(), cluster.Changed()), true
	}
	return o.Since(), true
}

// mayHaveJustLostChildren is true of an object of Cluster API whose controller has yet to say that its children have gone.
func (c *Case) mayHaveJustLostChildren(o *graph.Object) bool {
	waitsForChildren := slices.ContainsFunc(o.Claimed, func(finalizer string) bool { return !capi.NeedsTopology(finalizer) })
	hasFailed := c.reportsOn(o).FailuresSince(o.Since()).Any(Report.IsFromController)
	return waitsForChildren && len(o.Children()) == 0 && !hasFailed
}

// resumed is when the object was last unpaused, or its controller last started. It is zero if nothing says.
func (c *Case) resumed(o *graph.Object) time.Time {
	last := o.Pause().Time()
	if cluster, _ := c.ClusterOf(o); cluster != nil {
		last = snapshot.Latest(last, cluster.Pause().Time(), cluster.PauseWritten)
	}
	m, found := c.Manager(o)
	if !found || !m.Ready {
		return last
	}
	if o.Pause().Status == "True" { // Its controller has yet to see that the pause has ended.
		return c.Now
	}
	lease, _ := c.Controllers.LeaseOf(m)
	return snapshot.Latest(last, m.AvailableSince, lease.Acquired)
}

// AgeOf says how long an object has been terminating, or else has existed.
func (c *Case) AgeOf(o *graph.Object) string {
	age := c.Now.Sub(o.Since())
	if !c.KnowsTime() && age <= c.Patience.Stuck {
		return "an unknown time"
	}
	return text.Age(age)
}
