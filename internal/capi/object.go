package capi

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Object is a record with its type, and with what follows from the two. Its slices are shared, so copy one before you change it.
type Object struct {
	*Type
	*Record
	// Cluster names the Cluster that the object belongs to, if any.
	Cluster string
	Class   Class

	// Removable are the finalizers that Kubernetes does not remove by itself, such as backup.example.com/keep.
	Removable []string
	// Owned are those that are known to belong to the kind's own controller, such as machine.cluster.x-k8s.io on a Machine.
	Owned []string
	// Claimed is Owned, with a guess. The finalizers of a kind that is not known may have any name, so all count unless one is known.
	Claimed []string
}

// NewObject classifies a record.
func NewObject(t *Type, r *Record) Object {
	o := Object{Type: t, Record: r}
	if named := o.NamedClusters(); len(named) > 0 {
		o.Cluster = named[0]
	}
	o.Class = classify(&o)
	o.sortFinalizers()
	return o
}

// NamedClusters returns each Cluster that the object says it belongs to. The first is the one that its controller goes by:
// Cluster API goes by the spec, and a provider by the owner. If there are more, nobody can be sure whose it is.
func (o *Object) NamedClusters() []string {
	if !o.Namespaced {
		return nil
	}
	if o.IsCluster() {
		return []string{o.Meta.Name}
	}
	var owners []string
	for _, owner := range o.Meta.OwnerReferences {
		if o.BelongsToClusterAPI() && IsClusterOwner(owner) {
			owners = append(owners, owner.Name)
		}
	}
	stated := []string{o.ClusterName, o.Meta.Labels[ClusterNameLabel]}
	names := slices.Concat(owners, stated)
	if o.IsCore() {
		names = slices.Concat(stated, owners)
	}
	var distinct []string
	for _, name := range names {
		if name != "" && !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

// Reference names it as other objects do.
func (o *Object) Reference() Reference {
	return Reference{Namespace: o.Meta.Namespace, Kind: o.Kind, Name: o.Meta.Name}
}

// ClusterReference names its Cluster.
func (o *Object) ClusterReference() Reference {
	return Reference{Namespace: o.Meta.Namespace, Kind: ClusterKind, Name: o.Cluster}
}

// Parts returns a Cluster's provider's cluster and its control plane. Either may be zero.
func (o *Object) Parts() (infrastructure, controlPlane Reference) {
	infrastructure, controlPlane = o.Infrastructure, o.ControlPlane
	if infrastructure.Name != "" || controlPlane.Name != "" {
		return infrastructure, controlPlane
	}
	for _, reference := range o.References { // The first snapshots have only these.
		if IsProviderCluster(reference.Kind) {
			infrastructure = reference
		} else if IsControlPlane(reference.Kind) {
			controlPlane = reference
		}
	}
	return infrastructure, controlPlane
}

// IsOwnedBy reports whether the other is among its owners.
func (o *Object) IsOwnedBy(other *Object) bool {
	return slices.ContainsFunc(o.Meta.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == other.Meta.UID })
}

// Keeps reports whether the object's provider keeps a Secret, by a finalizer, for as long as it needs it.
func (o *Object) Keeps(secret *Object) bool {
	provider, _ := o.Facts()
	keeps := func(finalizer string) bool { return provider.Keeps != nil && provider.Keeps.MatchString(finalizer) }
	return secret.IsSecret() && slices.ContainsFunc(secret.Finalizers(), keeps)
}

// WaitsForItsNode reports whether it is a Machine that waits for a drain, for volumes or for a hook.
func (o *Object) WaitsForItsNode() bool {
	return o.GroupResource() == Machines && (o.Draining().Type != "" || o.Detaching().Type != "" || len(o.AwaitedHooks()) > 0)
}

// HasBegunToGo reports whether it is a Machine whose controller has started on its deletion.
func (o *Object) HasBegunToGo() bool {
	return o.WaitsForItsNode() || o.GroupResource() == Machines && o.Deleting().Type != ""
}

// IsHeldByMachine reports whether it is a claim to an address that has another finalizer than its address provider's.
func (o *Object) IsHeldByMachine() bool {
	isMachines := func(finalizer string) bool { return !strings.HasPrefix(finalizer, o.Group+"/") }
	return o.IsAddressClaim() && slices.ContainsFunc(o.Finalizers(), isMachines)
}

// KeySuffixes follow the Cluster's name in the names of a workload cluster's keys. The last three are RKE2's.
var KeySuffixes = []string{"-ca", "-etcd", "-sa", "-proxy", "-apiserver-etcd-client", "-cca", "-peer-etcd", "-token"}

// IsKeyOf reports whether the reference has the name of one of that Cluster's keys.
func (r Reference) IsKeyOf(cluster string) bool {
	suffix, isNamedAfterCluster := strings.CutPrefix(r.Name, cluster)
	return r.IsSecret() && cluster != "" && isNamedAfterCluster && slices.Contains(KeySuffixes, suffix)
}

// IsReplacedByDelete reports whether it is a Secret that Helm or clusterctl deletes in order to create it again.
func (o *Object) IsReplacedByDelete() bool {
	isComponent := metav1.HasLabel(o.Meta, "clusterctl."+Group) && metav1.HasLabel(o.Meta, ProviderLabel)
	return o.IsSecret() && (isComponent || o.Has("helm.sh/hook"))
}

// AwaitedHooks returns the hooks that a terminating Machine waits for. A control plane waits for all the others before it
// removes its own, so that one comes only when it is the last.
func (o *Object) AwaitedHooks() []Hook {
	if o.GroupResource() != Machines {
		return nil
	}
	all := Hooks(o.Meta.Annotations, o.State)
	if others := slices.DeleteFunc(slices.Clone(all), Hook.GuardsQuorum); len(others) > 0 {
		return others
	}
	return all
}

// HoldsNetwork reports whether its deletion ends with that of the cluster's network.
func (o *Object) HoldsNetwork() bool {
	_, facts := o.Facts()
	return o.IsProviders() && (IsProviderCluster(o.Kind) || o.Managed) && (facts.IsGuess || facts.StandsFor != "")
}

// Complaints returns what Kubernetes says of a namespace that it cannot empty, and nothing for any other object.
func (o *Object) Complaints() (complaints []string) {
	for _, condition := range o.Conditions {
		if o.Class == Namespace && condition.Status == "True" {
			complaints = append(complaints, condition.String())
		}
	}
	return complaints
}
