package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// ClusterGone says that the object's Cluster was forced out.
const ClusterGone Reason = "cluster-gone"

var clusterGone = definition{word: ClusterGone, rank: 100, check: (*Diagnosis).clusterGone, mayGiveUp: true}

// MayHaveMoved comes before any advice to delete what a gone Cluster has left.
const MayHaveMoved = "The Cluster is gone from here. First check that it has not moved to another management cluster, " +
	"where its machines would be in use"

func (d *Diagnosis) clusterGone(o *graph.Object) *Cause {
	if _, presence := d.ClusterOf(o); presence != graph.Absent || !o.NeedsItsCluster() || len(o.Claimed()) == 0 {
		return nil
	}
	c := d.lostOwner(o, ClusterGone, "Cluster "+o.Cluster, providers.ItsCluster)
	if c == nil {
		return nil
	}
	if len(o.Orphans()) > 0 {
		c.advise(MayHaveMoved, "")
	}
	return beforeRelease(c, o)
}
