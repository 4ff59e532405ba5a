package causes

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// MoveUnfinished says that clusterctl move stopped halfway.
const MoveUnfinished Reason = "move-unfinished"

var moveUnfinished = definition{word: MoveUnfinished, rank: 20, check: (*Diagnosis).moveUnfinished, weighsItself: true}

// moveUnfinished comes before the pause, since to unpause the source of a move would delete the machines that the target now runs.
func (d *Diagnosis) moveUnfinished(o *graph.Object) *Cause {
	cluster, _ := d.ClusterOf(o)
	shared, isMoving := d.moving[o.ClusterReference()]
	if cluster != nil && !cluster.Paused || !isMoving && !o.Has(capi.MoveAnnotation) {
		return nil
	}
	if !isMoving {
		return d.finishMove(o, []*graph.Object{o})
	}
	if shared == nil {
		shared = d.finishMove(o, d.Members(o))
		d.moving[o.ClusterReference()] = shared
	}
	return new(*shared)
}

// Move returns that cause for a Cluster of which nothing is terminating, if it applies.
func (d *Diagnosis) Move(cluster *graph.Object) *Cause { return d.moveUnfinished(cluster) }

// finishMove does what clusterctl would have: it copies everything before it deletes anything, and unpauses the target last.
func (d *Diagnosis) finishMove(o *graph.Object, members []*graph.Object) *Cause {
	c := &Cause{Reason: MoveUnfinished, Message: "A clusterctl move of its Cluster did not finish"}
	c.remedy(None, "Do not unpause it here: that deletes machines which the target has taken over. clusterctl refuses to move a "+
		"paused Cluster again, so first check that the target has the Cluster and its Machines", "")
	var parts, last []*graph.Object
	for _, member := range members {
		if member.IsCluster() { // While it is there, its pause keeps the controllers off the rest.
			last = append(last, member)
		} else if member.BelongsToClusterAPI() && len(member.Finalizers()) > 0 {
			parts = append(parts, member)
		}
	}
	commands := slices.Concat(d.drop(parts), d.drop(last))
	c.remedy(Orphans, "If it has, or if you marked the Cluster in order to detach it, drop this copy. Whatever no target has is orphaned",
		strings.Join(commands, " &&\n"))
	if o.Cluster == "" {
		return c
	}
	return c.remedy(None, "Then unpause the Cluster on the target", "kubectl --kubeconfig=TARGET "+text.Command(
		"patch", capi.Clusters.String()+"/"+o.Cluster, "-n", o.Meta.Namespace, "--type=merge", "-p", unpause))
}

// drop returns the commands that remove objects, and leave alone what they stand for.
func (d *Diagnosis) drop(objects []*graph.Object) []string {
	if len(objects) == 0 {
		return nil
	}
	names := namesInNamespace(objects)
	commands := []string{
		d.Shell.Kubectl(slices.Concat([]string{"annotate"}, names, []string{"--overwrite", capi.MoveAnnotation + "="})...),
		d.Shell.Kubectl(slices.Concat([]string{"delete"}, names, []string{"--wait=false", "--ignore-not-found"})...),
	}
	if len(objects[0].Finalizers()) == 0 {
		return commands
	}
	return append(commands, d.Shell.Own(slices.Concat([]string{"release"}, names, []string{"--finalizer=*", "--yes", "--reason=REASON"})...))
}

// namesInNamespace returns the arguments that name some objects of one namespace.
func namesInNamespace(objects []*graph.Object) (args []string) {
	for _, o := range objects[:len(objects)-1] {
		args = append(args, o.Arg())
	}
	return append(args, objects[len(objects)-1].Args()...)
}
