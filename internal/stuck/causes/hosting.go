package causes

import (
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// This file is about the Cluster whose machines are this management cluster's own Nodes.

const hostsItself = "Cluster API would delete the machines that it runs on, and leave the rest in the cloud"

func selfHosted(b evidence.Blocker) *Cause {
	cluster := b.Family.Cluster
	if cluster == nil || !cluster.Terminating() || !b.Family.IsHost {
		return nil
	}
	c := found("Cluster " + b.Cluster + " runs this very API server, so its deletion can never finish").detail(hostsItself)
	c.Remedies = []Remedy{ifMistaken(b, "")}
	return c.advise("If it was meant, take it back all the same, move the Cluster elsewhere with clusterctl move, and delete it there", "")
}

// hosting is the same for a live Cluster. It returns nil for any other.
func (d *Diagnosis) hosting(cluster *graph.Object) *Cause {
	if !d.IsHost(cluster) {
		return nil
	}
	c := &Cause{Reason: SelfHosted, Message: "It runs this very API server, so its deletion could never finish"}
	if d.StandingOf(cluster) != config.Protected {
		d.offerToProtect(c, cluster)
	}
	c.detail(hostsItself).advise("To retire it, first move it elsewhere with clusterctl move", "").sumUp()
	return c
}
