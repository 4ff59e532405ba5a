package diagnose

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// The causes in this file are states in which no controller looks at the object.

const unpause = `{"spec":{"paused":false}}`

func (d *Diagnosis) clusterPaused(o *graph.Object) *Cause {
	cluster, _ := d.ClusterOf(o)
	if cluster == nil || !cluster.Paused {
		return nil
	}
	c := &Cause{Reason: ClusterPaused, Message: "Cluster " + o.Cluster + " is paused"}
	command := d.kubectl("patch", cluster, "--type=merge", "-p", unpause)
	return c.remedy(None, "Unless it was paused for a move or a restore, unpause it", command)
}

func (d *Diagnosis) paused(o *graph.Object) *Cause {
	if !o.Has(clusterapi.PausedAnnotation) {
		return nil
	}
	c := &Cause{Reason: Paused, Message: "It has the annotation " + clusterapi.PausedAnnotation}
	return c.remedy(None, "Unless it was paused for a reason that still holds, unpause it",
		d.kubectl("annotate", o, clusterapi.PausedAnnotation+"-"))
}

// clusterGone is only of Cluster API and its providers. Another operator does not need the Cluster that its object names.
func (d *Diagnosis) clusterGone(o *graph.Object) *Cause {
	if _, presence := d.ClusterOf(o); presence != graph.Absent || !o.IsOwn() {
		return nil
	}
	return &Cause{Reason: ClusterGone, Message: "Cluster " + o.Cluster + " is gone, so only a release can free it"}
}

// waitsForTopologyController reports whether the object has a finalizer that only that controller removes.
func (d *Diagnosis) waitsForTopologyController(o *graph.Object) bool {
	return slices.ContainsFunc(o.Meta.Finalizers, clusterapi.NeedsTopology) && !d.TopologyFinalizersRetired(o)
}

func (d *Diagnosis) labelMissing(o *graph.Object) *Cause {
	if _, labelled := o.Meta.Labels[clusterapi.OwnedLabel]; labelled || !d.waitsForTopologyController(o) {
		return nil
	}
	c := &Cause{Reason: LabelMissing, Message: "It has lost the label " + clusterapi.OwnedLabel + ", so its controller ignores it"}
	return c.remedy(None, "Put the label back", d.kubectl("label", o, clusterapi.OwnedLabel+"="))
}

func (d *Diagnosis) noOwner(o *graph.Object) *Cause {
	isDeployment := func(owner metav1.OwnerReference) bool { return owner.Kind == "MachineDeployment" }
	hasOwner := slices.ContainsFunc(o.Meta.OwnerReferences, isDeployment)
	if !slices.Contains(o.Meta.Finalizers, clusterapi.MachineSetTopologyFinalizer) || hasOwner || !d.waitsForTopologyController(o) {
		return nil
	}
	c := &Cause{Reason: NoOwner, Message: "It has no MachineDeployment owner"}
	name := o.Meta.Labels[clusterapi.DeploymentNameLabel]
	owner, _ := d.Find(clusterapi.Reference{Namespace: o.Meta.Namespace, Kind: "MachineDeployment", Name: name})
	if owner == nil {
		return c.remedy(Skips, "There is none to put back. This finalizer only cleans up templates, so release it",
			d.releaseByName(o, clusterapi.MachineSetTopologyFinalizer))
	}
	reference := metav1.OwnerReference{APIVersion: owner.API().GroupVersion().String(), Kind: owner.Kind, Name: name, UID: owner.Meta.UID}
	owners, _ := json.Marshal(append(slices.Clone(o.Meta.OwnerReferences), reference)) // Strings always encode.
	patch := `{"metadata":{"ownerReferences":` + string(owners) + `}}`
	return c.remedy(None, "Put the owner back", d.kubectl("patch", o, "--type=merge", "-p", patch))
}
