package causes

import "github.com/topology-guard/topology-guard/internal/stuck/graph"

// ClusterGone says that the object's Cluster was forced out.
const ClusterGone Reason = "cluster-gone"

var clusterGone = definition{word: ClusterGone, rank: 100, check: (*Diagnosis).clusterGone, mayGiveUp: true}

func (d *Diagnosis) clusterGone(o *graph.Object) *Cause {
	if _, presence := d.ClusterOf(o); presence != graph.Absent || !o.NeedsItsCluster() || len(o.Claimed()) == 0 {
		return nil
	}
	c := &Cause{Reason: ClusterGone, Message: "Cluster " + o.Cluster + " is gone, so no controller will finish it", Ground: OwnerIsGone}
	return beforeRelease(c, o)
}
