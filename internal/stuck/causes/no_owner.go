package causes

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// NoOwner says that a MachineSet has lost the owner without which its topology finalizer stays.
const NoOwner Reason = "no-owner"

var noOwner = definition{word: NoOwner, rank: 160, check: (*Diagnosis).noOwner, weighsItself: true}

func (d *Diagnosis) noOwner(o *graph.Object) *Cause {
	hasOwner := slices.ContainsFunc(o.Meta.OwnerReferences, capi.IsDeploymentOwner)
	if !slices.Contains(o.Meta.Finalizers, capi.MachineSetTopologyFinalizer) || hasOwner || !d.waitsForTopologyController(o) {
		return nil
	}
	c := &Cause{Reason: NoOwner, Message: "It has no MachineDeployment owner"}
	name := o.Meta.Labels[capi.DeploymentNameLabel]
	owner, _ := d.Find(capi.Reference{Namespace: o.Meta.Namespace, Kind: capi.MachineDeploymentKind, Name: name})
	if owner == nil {
		return c.remedy(Skips, "There is none to put back. This finalizer only cleans up templates, so release it",
			d.releaseByName(o, capi.MachineSetTopologyFinalizer))
	}
	reference := metav1.OwnerReference{APIVersion: owner.API().GroupVersion().String(), Kind: owner.Kind, Name: name, UID: owner.Meta.UID}
	owners, _ := json.Marshal(append(slices.Clone(o.Meta.OwnerReferences), reference)) // Strings always encode.
	patch := `{"metadata":{"ownerReferences":` + string(owners) + `}}`
	return c.remedy(None, "Put the owner back", d.kubectl("patch", o, "--type=merge", "-p", patch))
}
