package causes

import "github.com/topology-guard/topology-guard/internal/stuck/graph"

// ClusterPaused says that the Cluster's spec.paused keeps all controllers off the object.
const ClusterPaused Reason = "cluster-paused"

var clusterPaused = definition{word: ClusterPaused, rank: 30, check: (*Diagnosis).clusterPaused, weighsItself: true}

const unpause = `{"spec":{"paused":false}}`

func (d *Diagnosis) clusterPaused(o *graph.Object) *Cause {
	cluster, _ := d.ClusterOf(o)
	if cluster == nil || !cluster.Paused {
		return nil
	}
	if d.pauses[cluster] == nil { // It is the same for each of the Cluster's blockers.
		c := &Cause{Reason: ClusterPaused, Message: "Cluster " + o.Cluster + " is paused"}
		deleted := graph.Where(d.Members(o), func(member *graph.Object) bool { return member.Terminating() })
		d.pauses[cluster] = unpausing(c, deleted, d.kubectl("patch", cluster, "--type=merge", "-p", unpause))
	}
	return new(*d.pauses[cluster])
}
