package causes

import (
	"cmp"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// OwnerGone says that the object's owner was forced out.
const OwnerGone Reason = "owner-gone"

var ownerGone = definition{word: OwnerGone, rank: 105, check: (*Diagnosis).ownerGone, mayGiveUp: true}

func (d *Diagnosis) ownerGone(o *graph.Object) *Cause {
	return cmp.Or(d.machineGone(o), d.addressHolderGone(o))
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
			if owner.Kind == capi.MachineKind {
				message := "Its Machine is gone, so no controller will finish it"
				return (&Cause{Reason: OwnerGone, Message: message, Ground: OwnerIsGone}).detail(graph.Describe(owner) + " was forced out")
			}
		}
	}
	return nil
}
