package causes

import (
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// BlockerSince is when the object became a blocker, was unpaused, or got its controller back. If in doubt it errs on the late side.
func (d *Diagnosis) BlockerSince(o *graph.Object) time.Time {
	since, known := d.becameBlocker(o)
	if seen, remembered := d.FirstSeen[o.Meta.UID]; remembered {
		since = seen // Its controller's failed tries may have changed its conditions since.
	} else if !known {
		return d.Now
	}
	return snapshot.Latest(since, d.resumed(o))
}

// waited is how long it has been the blocker, or if that is not known, terminating.
func (d *Diagnosis) waited(o *graph.Object) time.Duration {
	if since, known := d.becameBlocker(o); !known && d.FirstSeen[o.Meta.UID].IsZero() {
		return d.Now.Sub(snapshot.Latest(since, d.resumed(o)))
	}
	return d.Now.Sub(d.BlockerSince(o))
}

// becameBlocker goes by when the objects that it waited for went, which leaves a mark in Cluster API's conditions.
func (d *Diagnosis) becameBlocker(o *graph.Object) (since time.Time, known bool) {
	if o.IsCore() {
		return snapshot.Latest(o.Since(), o.Changed()), !d.mayHaveJustLostChildren(o)
	}
	if cluster, _ := d.ClusterOf(o); cluster != nil && (capi.IsProviderCluster(o.Kind) || capi.IsControlPlane(o.Kind)) {
		return snapshot.Latest(o.Since(), cluster.Changed()), true
	}
	return o.Since(), true
}

// mayHaveJustLostChildren is true of an object of Cluster API whose controller has yet to say that its children have gone.
func (d *Diagnosis) mayHaveJustLostChildren(o *graph.Object) bool {
	waitsForChildren := slices.ContainsFunc(o.Claimed(), func(finalizer string) bool { return !capi.NeedsTopology(finalizer) })
	return waitsForChildren && len(o.Children()) == 0 && !slices.ContainsFunc(d.failuresOn(o, o), Report.isFromController)
}

// resumed is when the object was last unpaused, or its controller last started. It is zero if nothing says.
func (d *Diagnosis) resumed(o *graph.Object) time.Time {
	last := o.Pause().Time()
	if cluster, _ := d.ClusterOf(o); cluster != nil {
		last = snapshot.Latest(last, cluster.Pause().Time(), cluster.PauseWritten)
	}
	m, found := d.Manager(o)
	if !found || !m.Ready {
		return last
	}
	if o.Pause().Status == "True" { // Its controller has yet to see that the pause has ended.
		return d.Now
	}
	lease, _ := d.Controllers.LeaseOf(m)
	return snapshot.Latest(last, m.AvailableSince, lease.Acquired)
}
