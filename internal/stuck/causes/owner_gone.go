package causes

import (
	"cmp"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// OwnerGone says that the object's owner was forced out.
const OwnerGone Reason = "owner-gone"

var ownerGone = definition{word: OwnerGone, rank: 105, check: (*Diagnosis).ownerGone, mayGiveUp: true}

func (d *Diagnosis) ownerGone(o *graph.Object) *Cause {
	return cmp.Or(d.machineGone(o), d.addressHolderGone(o), d.strangersOwnerGone(o))
}

// lostOwner has a ground only if the kind is known to stall. Otherwise it returns nil if the credentials explain more.
func (d *Diagnosis) lostOwner(o *graph.Object, reason Reason, name string, owner providers.Owners) *Cause {
	if o.StallsWithout(owner) {
		return &Cause{Reason: reason, Message: name + " is gone, so no controller will finish it", Ground: OwnerIsGone}
	}
	if d.credentialsGone(o) != nil || d.credentialsRefused(o) != nil {
		return nil
	}
	c := &Cause{Reason: reason, Message: name + " is gone. Some controllers finish all the same, and some never do"}
	return c.advise("See whether it is at work, in its log and at the provider", d.logCommand(o))
}

// beforeRelease says what a release would leave to the user.
func beforeRelease(c *Cause, o *graph.Object) *Cause {
	what := "whatever its controller had made for it, such as a database or a DNS record"
	if orphans := o.Orphans(); len(orphans) > 0 {
		what = text.List(capi.DescribeAll(orphans), few)
	} else if o.BelongsToClusterAPI() {
		return c
	}
	return c.remedy(Destroys, "If it is meant to go, then before you release it, delete by hand "+what, "")
}

// strangersOwnerGone waits until the deletion is stuck, as an operator often finishes with a child after its owner has gone.
func (d *Diagnosis) strangersOwnerGone(o *graph.Object) *Cause {
	gone := d.GoneOwners(o)
	if len(gone) == 0 || len(o.Claimed()) > 0 || d.waited(o) < d.Patience.Stuck || len(d.failuresOn(o, o)) > 0 || d.keptForNothing(o) != nil {
		return nil
	}
	c := &Cause{Reason: OwnerGone, Message: "Its owner is gone, so no controller will finish it"}
	return beforeRelease(c.detail(graph.Describe(gone[0])+" was forced out, and has left "+text.List(o.Removable(), few)), o)
}

// addressHolderGone covers the finalizer that a provider takes off a claim only while it deletes the machine.
func (d *Diagnosis) addressHolderGone(o *graph.Object) *Cause {
	gone := d.GoneOwners(o)
	if !o.IsHeldByMachine() || len(gone) == 0 {
		return nil
	}
	c := &Cause{Reason: OwnerGone, Message: "Its machine is gone. If that was orphaned, it still uses the address", Ground: OwnerIsGone}
	return c.detail(graph.Describe(gone[0]) + " was forced out, and nothing else will free the address")
}

func (d *Diagnosis) machineGone(o *graph.Object) *Cause {
	if !o.DoesMachinesWork() || len(o.Claimed()) == 0 {
		return nil
	}
	for _, member := range append([]*graph.Object{o}, graph.Ancestors(o)...) {
		for _, owner := range d.GoneOwners(member) {
			if owner.Kind != capi.MachineKind {
				continue
			}
			if c := d.lostOwner(o, OwnerGone, "Its Machine", providers.ItsMachine); c != nil {
				return beforeRelease(c.detail(graph.Describe(owner)+" was forced out"), o)
			}
		}
	}
	return nil
}
