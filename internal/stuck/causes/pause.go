package causes

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the causes that keep every controller off a blocker.

// moveUnfinished advises what clusterctl would have done: it copies everything before it deletes anything, and unpauses the target
// last. To unpause the source would delete the machines that the target now runs.
func moveUnfinished(b evidence.Blocker) *Cause {
	isRunning := b.Family.Cluster != nil && !b.Family.Cluster.Paused
	if isRunning || !b.Family.IsMoving && !b.Has(capi.MoveAnnotation) {
		return nil
	}
	members := b.Family.Members
	if !b.Family.IsMoving {
		members = []*graph.Object{b.Object}
	}
	parts := graph.Where(members, func(o *graph.Object) bool {
		return o.BelongsToClusterAPI() && !o.IsCluster() && len(o.Finalizers()) > 0
	})
	// The Cluster goes last, as its pause keeps the controllers off the rest.
	commands := slices.Concat(drop(b.Shell, parts), drop(b.Shell, graph.Where(members, (*graph.Object).IsCluster)))

	c := found("A clusterctl move of its Cluster did not finish")
	c.remedy(None, "Do not unpause it here: that deletes machines which the target has taken over. clusterctl refuses to move a "+
		"paused Cluster again, so first check that the target has the Cluster and its Machines", "")
	c.remedy(Orphans, "If it has, or if you marked the Cluster in order to detach it, drop this copy. Whatever no target has is orphaned",
		strings.Join(commands, " &&\n"))
	if b.Cluster == "" {
		return c
	}
	return c.remedy(None, "Then unpause the Cluster on the target", "kubectl --kubeconfig=TARGET "+text.Command(
		"patch", capi.Clusters.String()+"/"+b.Cluster, "-n", b.Meta.Namespace, "--type=merge", "-p", unpause))
}

// drop returns the commands that remove objects, and leave alone what they stand for.
func drop(s shell.Shell, objects []*graph.Object) []string {
	if len(objects) == 0 {
		return nil
	}
	names := namesInNamespace(objects)
	commands := []string{
		s.Kubectl(slices.Concat([]string{"annotate"}, names, []string{"--overwrite", capi.MoveAnnotation + "="})...),
		s.Kubectl(slices.Concat([]string{"delete"}, names, []string{"--wait=false", "--ignore-not-found"})...),
	}
	if len(objects[0].Finalizers()) == 0 {
		return commands
	}
	return append(commands, s.Own(slices.Concat([]string{"release"}, names, []string{"--finalizer=*", "--yes", "--reason=REASON"})...))
}

func clusterPaused(b evidence.Blocker) *Cause {
	cluster := b.Family.Cluster
	if cluster == nil || !cluster.Paused {
		return nil
	}
	deleted := graph.Where(b.Family.Members, (*graph.Object).Terminating)
	return unpausing(found("Cluster "+b.Cluster+" is paused"), b, deleted, kubectl(b.Shell, "patch", cluster, "--type=merge", "-p", unpause))
}

func paused(b evidence.Blocker) *Cause {
	if !b.Has(capi.PausedAnnotation) {
		return nil
	}
	c := found("It has the annotation " + capi.PausedAnnotation)
	return unpausing(c, b, []*graph.Object{b.Object}, kubectl(b.Shell, "annotate", b.Object, capi.PausedAnnotation+"-"))
}

// unpausing adds the remedies for a pause, which may be all that keeps a mistaken delete from taking effect.
func unpausing(c *Cause, b evidence.Blocker, deleted []*graph.Object, command string) *Cause {
	beneath, _ := graph.Walk(deleted...)
	atStake := graph.Where(beneath, graph.StandsForSomething)
	if len(atStake) == 0 {
		return c.remedy(None, "Unless it was paused for a move, a restore or another reason that still holds, unpause it", command)
	}
	if going := graph.Where(atStake, func(o *graph.Object) bool { return o.IsProviders() && o.Terminating() }); len(going) > 0 {
		c.detail("The deletion is halted, but the provider may be shutting these down already: " + text.List(graph.Names(going), few))
	} else {
		c.detail("The deletion has not begun: the machines are untouched for as long as the pause lasts")
	}
	c.Remedies = append(c.Remedies, ifMistaken(b, "leave it paused"))
	step := "If it was meant, and the pause is not for a move or a restore, unpause it. That destroys " + takes(atStake)
	return c.remedy(Destroys, step, command)
}
