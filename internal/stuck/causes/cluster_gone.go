package causes

import "github.com/topology-guard/topology-guard/internal/stuck/graph"

// ClusterGone says that the object's Cluster was forced out.
const ClusterGone Reason = "cluster-gone"

var clusterGone = definition{word: ClusterGone, rank: 100, check: (*Diagnosis).clusterGone, mayGiveUp: true}

// clusterGone is only of Cluster API and its providers. Another operator does not need the Cluster that its object names.
func (d *Diagnosis) clusterGone(o *graph.Object) *Cause {
	if _, presence := d.ClusterOf(o); presence != graph.Absent || !o.IsOwn() {
		return nil
	}
	return &Cause{Reason: ClusterGone, Message: "Cluster " + o.Cluster + " is gone, so only a release can free it"}
}
