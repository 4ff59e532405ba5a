package causes

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the causes of a blocker that waits for objects which nobody has deleted.

func waitsForMachines(b evidence.Blocker) *Cause {
	tops, cluster := awaitedMachines(b), b.Family.Cluster
	if len(tops) == 0 {
		return nil
	}
	machines := graph.Where(b.Family.Machines, func(m *graph.Object) bool { return m.IsCore() || isStray(m) && !hasMachineOwner(m) })
	c := found("It waits for machines that nobody has deleted").detail(text.List(graph.Names(machines), 5))
	others := graph.Where(tops, func(top *graph.Object) bool { return !isOwnedBy(top, b.Object) })
	switch {
	case b.Family.Presence == graph.Unknown:
		return c.detail("Cluster " + b.Cluster + " could not be read")
	case b.Family.Presence == graph.Absent:
		c.detail("Cluster " + b.Cluster + " is gone, so nothing will delete them")
		return c.remedy(Destroys, "If they are meant to go, delete them, and then ask again", deleteAll(b.Shell, tops))
	case !cluster.Terminating():
		c.detail(cluster.String() + " is live, so this object may have been deleted by mistake, as by a prune")
		c.remedy(None, "If the cluster is to stay, leave this object as it is, and do not release it. A delete cannot be taken back, "+
			"so plan to move the workloads to a new Cluster", "")
		return c.remedy(Destroys, "If the whole cluster is meant to go, delete the Cluster",
			kubectl(b.Shell, "delete", cluster, "--wait=false"))
	case b.Object == cluster || !slices.ContainsFunc(others, func(top *graph.Object) bool { return isOwnedBy(top, cluster) }):
		c.detail("These have the Cluster's label but no owner in it, so Cluster API does not delete them: " + text.List(graph.Names(others), 5))
		return c.remedy(Destroys, "If they are meant to go with the Cluster, delete them", deleteAll(b.Shell, others))
	}
	c.followsFrom = cluster
	return c
}

// awaitedMachines returns the live objects whose delete would take the machines that the blocker waits for. It returns none if it is
// for the blocker's own controller to delete those next.
func awaitedMachines(b evidence.Blocker) []*graph.Object {
	tops := liveTops(b.Family.Machines)
	owned := graph.Where(tops, func(top *graph.Object) bool { return isOwnedBy(top, b.Object) })
	ownsAll := b.Family.Presence != graph.Absent && len(owned) == len(tops)
	if ownsAll || b.IsCluster() && len(owned) > 0 {
		return nil
	}
	return tops
}

// liveTops returns the highest live object above each machine, short of its Cluster.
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

func isStray(o *graph.Object) bool { return len(o.Meta.OwnerReferences) == 0 }

func isOwnedBy(o, owner *graph.Object) bool { return !isStray(o) && slices.Contains(o.Owners(), owner) }

func hasMachineOwner(o *graph.Object) bool {
	return slices.ContainsFunc(o.Owners(), func(owner *graph.Object) bool { return capi.IsMachine(owner.Kind) })
}

// liveChild applies only while nothing else keeps the controller from deleting the child.
func liveChild(b evidence.Blocker) *Cause {
	children := graph.Where(b.Children(), func(child *graph.Object) bool { return b.SharesProvider(child) && len(child.Finalizers()) > 0 })
	isHindered := b.Controller.IsDown() || b.Controller.IsAbsent || isFailing(b) || b.Login.Gone != nil || b.Login.Refusal != nil
	if !b.IsProviders() || len(children) == 0 || !b.IsStuck || isHindered {
		return nil
	}
	c := found("It waits for what it owns, which nobody has deleted").detail(text.List(graph.Names(children), 5))
	child := children[0]
	hasMachine := slices.ContainsFunc(child.Owners(), func(owner *graph.Object) bool { return owner.GroupResource() == capi.Machines })
	if child.DoesMachinesWork() && capi.IsPool(b.Kind) && !hasMachine {
		c.detail("A provider deletes a pool's machine by way of its Machine, and " + child.String() + " has none")
	} else {
		c.detail("Its controller should have deleted that. The garbage collector does so only once this has gone")
	}
	for _, r := range slices.Concat(b.Said.Own, b.Said.OfChildren) {
		if r.Medium == evidence.InLog && (r.About == b.Object || r.About == child) {
			c.detail(r.Line(b.Object, b.Now))
		}
	}
	return c.remedy(Destroys, "If that is meant to go, delete it, and then ask again", deleteAll(b.Shell, children))
}

// liveMember finds what the controller says is in its way, among the objects that only the end of the Cluster would take.
func liveMember(b evidence.Blocker) *Cause {
	cluster := b.Family.Cluster
	complaints := b.Said.Own.Where(func(r evidence.Report) bool { return r.IsFromController() && capi.TellsOfUse(r.Text) })
	if b.Class != capi.ClusterPart || cluster == nil || !cluster.Terminating() || len(complaints) == 0 {
		return nil
	}
	holders := graph.Where(b.Family.Members, func(o *graph.Object) bool {
		isReferredTo := slices.Contains(cluster.References, o.Reference()) || slices.Contains(b.References, o.Reference())
		hasNoDeleter := !slices.ContainsFunc(o.Owners(), func(owner *graph.Object) bool { return owner != cluster })
		isNamed := func(r evidence.Report) bool { return speaksOf(r.Text, o) }
		return !o.Terminating() && len(o.Claimed) > 0 && b.SharesProvider(o) && hasNoDeleter && !isReferredTo && complaints.Any(isNamed)
	})
	if len(holders) == 0 {
		return nil
	}
	c := found("It is held by "+text.List(graph.Names(holders), few)+", which nobody will delete").quote(b, complaints...)
	c.remedy(Destroys, "Delete that, as its Cluster is being deleted. That destroys "+takes(holders), deleteAll(b.Shell, holders))
	return c.remedy(None, thenRetry, retryCommand(b))
}

// speaksOf reports whether a cloud's words name what an object stands for, by its type or its ID.
func speaksOf(words string, o *graph.Object) bool {
	return slices.ContainsFunc(o.Identified(), func(h capi.Holding) bool {
		isTypeKnown := !o.IsGuessed()
		return isTypeKnown && !h.MayBeYours && strings.Contains(strings.ToLower(words), strings.ToLower(h.Type)) || capi.HasID(words, h)
	})
}
