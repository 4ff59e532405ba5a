package causes

import (
	"cmp"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the causes of a blocker whose owner was forced out.

// MayHaveMoved comes before any advice to delete what a gone Cluster has left.
const MayHaveMoved = "The Cluster is gone from here. First check that it has not moved to another management cluster, " +
	"where its machines would be in use"

func clusterGone(b evidence.Blocker) *Cause {
	if b.Family.Presence != graph.Absent || !b.NeedsItsCluster() {
		return nil
	}
	c := lostOwner(b, "Cluster "+b.Cluster, providers.ItsCluster)
	if c == nil {
		return nil
	}
	if len(b.Orphans()) > 0 {
		c.advise(MayHaveMoved, "")
	}
	return beforeRelease(c, b)
}

func ownerGone(b evidence.Blocker) *Cause {
	return cmp.Or(machineGone(b), addressHolderGone(b), strangersOwnerGone(b))
}

func machineGone(b evidence.Blocker) *Cause {
	if !b.DoesMachinesWork() || len(b.Claimed) == 0 || b.Losses.Machine == nil {
		return nil
	}
	c := lostOwner(b, "Its Machine", providers.ItsMachine)
	if c == nil {
		return nil
	}
	return beforeRelease(c.detail(graph.Describe(*b.Losses.Machine)+" was forced out"), b)
}

// addressHolderGone covers the finalizer that a provider takes off a claim only while it deletes the machine.
func addressHolderGone(b evidence.Blocker) *Cause {
	if !b.IsHeldByMachine() || len(b.Losses.Owners) == 0 {
		return nil
	}
	c := &Cause{Message: "Its machine is gone. If that was orphaned, it still uses the address", Ground: evidence.OwnerIsGone}
	return c.detail(graph.Describe(b.Losses.Owners[0]) + " was forced out, and nothing else will free the address")
}

// strangersOwnerGone waits until the deletion is stuck, as an operator often finishes with a child after its owner has gone.
func strangersOwnerGone(b evidence.Blocker) *Cause {
	hasOtherTrouble := len(b.Said.OwnFailures) > 0 || len(b.Use.Users)+len(b.Use.Keepers)+len(b.Guard.Refusals) > 0 || keeperOf(b) != nil
	if len(b.Losses.Owners) == 0 || !hasOnlyStrangersFinalizers(b) || !b.IsStuck || hasOtherTrouble {
		return nil
	}
	c := found("Its owner is gone, so no controller will finish it")
	return beforeRelease(c.detail(graph.Describe(b.Losses.Owners[0])+" was forced out, and has left "+text.List(b.Removable, few)), b)
}

// lostOwner has a ground only if the kind is known to stall. Otherwise it returns nil if the credentials explain more.
func lostOwner(b evidence.Blocker, name string, owner providers.Owners) *Cause {
	if b.StallsWithout(owner) {
		return &Cause{Message: name + " is gone, so no controller will finish it", Ground: evidence.OwnerIsGone}
	}
	if b.Login.Gone != nil || b.Login.Refusal != nil {
		return nil
	}
	c := found(name + " is gone. Some controllers finish all the same, and some never do")
	if b.IsOverdue { // One that would finish has had its time.
		return c
	}
	return c.advise("See whether it is at work, in its log and at the provider", logCommand(b, b.Controller))
}

// beforeRelease says what a release would leave to the user.
func beforeRelease(c *Cause, b evidence.Blocker) *Cause {
	what := "whatever its controller had made for it, such as a database or a DNS record"
	if orphans := b.Orphans(); len(orphans) > 0 {
		what = text.List(capi.DescribeAll(orphans), few)
	} else if b.BelongsToClusterAPI() {
		return c
	}
	return c.byHand(Destroys, sparingVolumes("If it is meant to go, then before you release it, delete by hand "+what, b), "")
}
