package capi

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Class says what part an object plays in a cluster. Each object has exactly one.
type Class int

// The classes.
const (
	// Unrelated is an object that Cluster API has nothing to do with, such as a ConfigMap.
	Unrelated Class = iota
	// ClusterPart may be the control plane or the provider's cluster that a Cluster refers to, such as an AWSCluster.
	ClusterPart
	// WorkerGroup is a MachineDeployment or a MachinePool.
	WorkerGroup
	// ProvidersPool is a provider's half of a MachinePool, such as an AWSMachinePool.
	ProvidersPool
	// ProvidersMachine stands for a machine, such as an AWSMachine or a VSphereVM.
	ProvidersMachine
	// ControlPlaneMachine is a Machine that runs the control plane.
	ControlPlaneMachine
	// Worker is a worker's Machine that a controller will replace.
	Worker
	// Credential is an identity, or a Secret that is no key.
	Credential
	// Key is one of a workload cluster's keys, such as the Secret prod-ca.
	Key
	// Zone is a vSphere deployment zone or failure domain.
	Zone
	// UserWritten is a template or a health check that no ClusterClass has generated.
	UserWritten
	// OtherMember is anything else of Cluster API or a provider, such as a Cluster, a MachineSet or a bootstrap config.
	OtherMember
	// Definition is a CRD.
	Definition
	// Namespace is a namespace.
	Namespace
)

// classify goes by the first case that applies. The chart's _deletes.tpl tells the same classes apart.
func classify(o *Object) Class {
	isMachine := o.GroupResource() == Machines
	switch {
	case o.Is(CRDType):
		return Definition
	case o.Is(NamespaceType):
		return Namespace
	case o.Reference().IsKeyOf(o.Cluster):
		return Key
	case IsCredential(o.Kind):
		return Credential
	case !o.BelongsToClusterAPI():
		return Unrelated
	case IsNeeded(o.Kind):
		return Zone
	case (IsTemplate(o.Kind) || o.Kind == healthCheckKind) && !metav1.HasLabel(o.Meta, OwnedLabel):
		return UserWritten
	case o.GroupResource() == MachineDeployments, o.GroupResource() == MachinePools:
		return WorkerGroup
	case isMachine && metav1.HasLabel(o.Meta, ControlPlaneLabel):
		return ControlPlaneMachine
	case isMachine && metav1.GetControllerOfNoCopy(&o.Meta) != nil:
		return Worker
	case o.IsCore():
		return OtherMember
	case o.DoesMachinesWork() && IsPool(o.Kind):
		return ProvidersPool
	case o.DoesMachinesWork():
		return ProvidersMachine
	case o.isAccessory():
		return OtherMember
	case IsProviderCluster(o.Kind), IsControlPlane(o.Kind), slices.ContainsFunc(o.Meta.OwnerReferences, IsClusterOwner):
		return ClusterPart
	}
	return OtherMember
}

// sortFinalizers fills in whose the object's finalizers are.
func (o *Object) sortFinalizers() {
	o.Removable = slices.DeleteFunc(o.Finalizers(), IsKubernetes)
	if len(o.Removable) == 0 {
		return
	}
	for _, finalizer := range o.Removable {
		// An address provider takes its own finalizer off a claim only once the machine's has gone.
		isForLater := o.IsHeldByMachine() && strings.HasPrefix(finalizer, o.Group+"/")
		if o.IsControllersFinalizer(finalizer) && !isForLater {
			o.Owned = append(o.Owned, finalizer)
		}
	}
	o.Claimed = o.Owned
	if len(o.Owned) == 0 && o.IsProviders() {
		if _, facts := o.Facts(); facts.IsGuess {
			o.Claimed = o.Removable
		}
	}
}

// Pending returns the finalizers that a blocker is judged by: its controller's, or once those have gone, the rest.
func (o *Object) Pending() []string {
	if len(o.Claimed) > 0 {
		return o.Claimed
	}
	return o.Removable
}
