package causes

import "github.com/topology-guard/topology-guard/internal/stuck/graph"

// ClusterPaused says that the Cluster's spec.paused keeps all controllers off the object.
const ClusterPaused Reason = "cluster-paused"

var clusterPaused = definition{word: ClusterPaused, rank: 30, check: (*Diagnosis).clusterPaused}

const unpause = `{"spec":{"paused":false}}`

func (d *Diagnosis) clusterPaused(o *graph.Object) *Cause {
	cluster, _ := d.ClusterOf(o)
	if cluster == nil || !cluster.Paused {
		return nil
	}
	c := &Cause{Reason: ClusterPaused, Message: "Cluster " + o.Cluster + " is paused"}
	command := d.kubectl("patch", cluster, "--type=merge", "-p", unpause)
	return c.remedy(None, "Unless it was paused for a move or a restore, unpause it", command)
}
