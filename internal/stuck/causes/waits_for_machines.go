package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// WaitsForMachines says that the object's Cluster has machines, none of which is being deleted.
const WaitsForMachines Reason = "waits-for-machines"

var waitsForMachines = definition{
	word: WaitsForMachines, rank: 230, check: (*Diagnosis).waitsForMachines, weighsItself: true,
}

func (d *Diagnosis) waitsForMachines(o *graph.Object) *Cause {
	tops := liveTops(d.Machines(o))
	cluster, presence := d.ClusterOf(o)
	if len(tops) == 0 || deletesItself(o, tops, presence) {
		return nil
	}
	machines := graph.Where(d.Machines(o), func(m *graph.Object) bool { return m.IsCore() || isStray(m) && !hasCoreMachine(m) })
	c := &Cause{Reason: WaitsForMachines, Message: "It waits for machines that nobody has deleted"}
	c.detail(text.List(graph.Names(machines), 5))
	others := graph.Where(tops, func(top *graph.Object) bool { return !isOwnedBy(top, o) })
	switch {
	case presence == graph.Unknown:
		return c.detail("Cluster " + o.Cluster + " could not be read")
	case presence == graph.Absent:
		c.detail("Cluster " + o.Cluster + " is gone, so nothing will delete them")
		return c.remedy(Destroys, "If they are meant to go, delete them, and then ask again", d.deleteAll(tops))
	case !cluster.Terminating():
		c.detail(cluster.String() + " is live, so this object may have been deleted by mistake, as by a prune")
		c.remedy(None, "If the cluster is to stay, leave this object as it is, and do not release it. A delete cannot be taken back, "+
			"so plan to move the workloads to a new Cluster", "")
		return c.remedy(Destroys, "If the whole cluster is meant to go, delete the Cluster", d.kubectl("delete", cluster, "--wait=false"))
	case o == cluster || !slices.ContainsFunc(others, func(top *graph.Object) bool { return isOwnedBy(top, cluster) }):
		c.detail("These have the Cluster's label but no owner in it, so Cluster API does not delete them: " +
			text.List(graph.Names(others), 5))
		return c.remedy(Destroys, "If they are meant to go with the Cluster, delete them", d.deleteAll(others))
	}
	behind := d.explain(cluster) // For a Cluster, this check has returned by now.
	c.detail(cluster.String() + " should delete them. " + behind.Message).detail(behind.Details...)
	c.Remedies = behind.Remedies
	return c
}

// deletesItself reports whether it is for the object's own controller to delete the machines that come next.
func deletesItself(o *graph.Object, tops []*graph.Object, cluster graph.Presence) bool {
	owned := graph.Where(tops, func(top *graph.Object) bool { return isOwnedBy(top, o) })
	if o.IsCluster() {
		return len(owned) > 0
	}
	return cluster != graph.Absent && len(owned) == len(tops)
}

func isStray(o *graph.Object) bool { return len(o.Meta.OwnerReferences) == 0 }

func isOwnedBy(o, owner *graph.Object) bool { return !isStray(o) && slices.Contains(o.Owners(), owner) }

// deleteAll states a reason for each provider's machine that has an owner. The webhook would leave those to their owners, and
// here no owner will delete them.
func (d *Diagnosis) deleteAll(objects []*graph.Object) string {
	remove := d.Shell.Kubectl(slices.Concat([]string{"delete"}, namesInNamespace(objects), []string{"--wait=false"})...)
	owned := graph.Where(objects, func(o *graph.Object) bool { return o.DoesMachinesWork() && len(o.Owners()) > 0 })
	if len(owned) == 0 {
		return remove
	}
	return d.Shell.Kubectl(deletes.Override(namesInNamespace(owned))...) + " &&\n" + remove
}

func hasCoreMachine(o *graph.Object) bool {
	return slices.ContainsFunc(o.Owners(), func(owner *graph.Object) bool { return capi.IsMachine(owner.Kind) })
}

// liveTops returns the highest live object above each machine, short of its Cluster. To delete those deletes all.
func liveTops(machines []*graph.Object) (tops []*graph.Object) {
	seen := map[*graph.Object]bool{}
	for _, top := range machines {
		for _, owner := range graph.Ancestors(top) {
			if owner.Terminating() || owner.IsCluster() {
				break
			}
			top = owner
		}
		if !seen[top] && !top.Terminating() {
			seen[top] = true
			tops = append(tops, top)
		}
	}
	return tops
}
