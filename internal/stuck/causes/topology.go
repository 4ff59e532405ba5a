package causes

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
)

// This file has the causes for which Cluster API, up to 1.14, never removes a topology finalizer.

func waitsForTopologyController(b evidence.Blocker) bool {
	return slices.ContainsFunc(b.Meta.Finalizers, capi.NeedsTopology) && !b.Controller.RetiresTopology
}

func labelMissing(b evidence.Blocker) *Cause {
	if metav1.HasLabel(b.Meta, capi.OwnedLabel) || !waitsForTopologyController(b) {
		return nil
	}
	c := found("It has lost the label " + capi.OwnedLabel + ", so its controller ignores it")
	return c.remedy(None, "Put the label back", kubectl(b.Shell, "label", b.Object, capi.OwnedLabel+"="))
}

func noOwner(b evidence.Blocker) *Cause {
	hasOwner := slices.ContainsFunc(b.Meta.OwnerReferences, capi.IsDeploymentOwner)
	if !slices.Contains(b.Meta.Finalizers, capi.MachineSetTopologyFinalizer) || hasOwner || !waitsForTopologyController(b) {
		return nil
	}
	c, owner := found("It has no MachineDeployment owner"), b.Family.Deployment
	if owner == nil {
		return c.remedy(Skips, "There is none to put back. This finalizer only cleans up templates, so release it",
			releaseByName(b, capi.MachineSetTopologyFinalizer))
	}
	reference := metav1.OwnerReference{
		APIVersion: owner.API().GroupVersion().String(), Kind: owner.Kind, Name: owner.Meta.Name, UID: owner.Meta.UID,
	}
	owners, _ := json.Marshal(append(slices.Clone(b.Meta.OwnerReferences), reference)) // Strings always encode.
	patch := `{"metadata":{"ownerReferences":` + string(owners) + `}}`
	return c.remedy(None, "Put the owner back", kubectl(b.Shell, "patch", b.Object, "--type=merge", "-p", patch))
}

func topologyOff(b evidence.Blocker) *Cause {
	m := b.Controller
	hasOtherFinalizer := slices.ContainsFunc(b.Claimed, func(f string) bool { return !capi.NeedsTopology(f) })
	if !m.IsFound || m.Topology || hasOtherFinalizer || !waitsForTopologyController(b) {
		return nil
	}
	c := found(fmt.Sprintf("ClusterTopology is off in %s, so nothing removes its finalizer", m))
	return c.remedy(None, "Add ClusterTopology=true to its --feature-gates", b.Shell.Kubectl("edit", "deployment", m.Name, "-n", m.Namespace))
}
