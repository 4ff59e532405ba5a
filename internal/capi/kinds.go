package capi

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

// This file holds every test of a kind's name or an API group.

// The kinds that references name.
const (
	ClusterKind           = "Cluster"
	ClusterClassKind      = "ClusterClass"
	MachineKind           = "Machine"
	MachineDeploymentKind = "MachineDeployment"
	SecretKind            = "Secret"
	healthCheckKind       = "MachineHealthCheck"
)

// PartGroups are the API groups of most providers' clusters and control planes.
var PartGroups = []string{"infrastructure." + Group, "controlplane." + Group}

// AccessoryGroups are the API groups of bootstrap configs, addresses and add-ons.
var AccessoryGroups = []string{"bootstrap." + Group, "ipam." + Group, "addons." + Group}

// IsTemplate reports whether a kind is a template.
func IsTemplate(kind string) bool { return strings.HasSuffix(kind, "Template") }

// IsMachine reports whether a kind is a machine or a pool of them, Cluster API's or a provider's.
func IsMachine(kind string) bool {
	return strings.HasSuffix(kind, "Machine") || strings.HasSuffix(kind, "MachinePool")
}

// IsPool reports whether a kind stands for several machines.
func IsPool(kind string) bool { return strings.HasSuffix(kind, "Pool") }

// IsControlPlane reports whether a kind is a control plane.
func IsControlPlane(kind string) bool { return strings.HasSuffix(kind, "ControlPlane") }

// IsProviderCluster reports whether a kind is one such as AWSCluster, which stands for a Cluster's network.
func IsProviderCluster(kind string) bool {
	return kind != ClusterKind && strings.HasSuffix(kind, "Cluster")
}

// IsCredential reports whether a kind holds credentials, or leads to them.
func IsCredential(kind string) bool { return kind == SecretKind || strings.HasSuffix(kind, "Identity") }

// IsNeeded reports whether a kind is there for other objects, which cannot be deleted without it.
func IsNeeded(kind string) bool { return IsCredential(kind) || providers.IsNeeded(kind) }

// IsInDomain reports whether an API group is Cluster API's, or one of those that it keeps for providers.
func IsInDomain(group string) bool { return strings.HasSuffix("."+group, "."+Group) }

// StoresNothing reports whether an API group only computes its answers, so that no deletion waits for an object of it.
func StoresNothing(group string) bool { return strings.HasSuffix("."+group, ".metrics.k8s.io") }

// BelongsToClusterAPI reports whether the type belongs to Cluster API or a provider.
func (t Type) BelongsToClusterAPI() bool { return t.Role == Own }

// IsCore reports whether the type is in Cluster API's own API group.
func (t Type) IsCore() bool { return t.Group == Group }

// IsProviders reports whether it is a provider's.
func (t Type) IsProviders() bool { return t.BelongsToClusterAPI() && !t.IsCore() }

// IsCluster reports whether it is Cluster API's Cluster.
func (t Type) IsCluster() bool { return t.GroupResource() == Clusters }

// IsSecret reports whether it is a Secret.
func (t Type) IsSecret() bool { return t.Is(SecretType) }

// IsContainer reports whether it is a namespace or a CRD, which Kubernetes empties before it lets it go.
func (t Type) IsContainer() bool { return t.Is(NamespaceType) || t.Is(CRDType) }

// MayBeCustom reports whether a CRD can have the type's API group.
func (t Type) MayBeCustom() bool { return strings.Contains(t.Group, ".") }

// IsTemplateResource is IsTemplate for a type whose kind may be unknown, as it is not served.
func (t Type) IsTemplateResource() bool { return strings.HasSuffix(t.Resource, "templates") }

// MayHaveKind reports whether the type may be that of a kind. A type that is not served has only its plural, such as "policies"
// for Policy, so the comparison goes by the start that the two share.
func (t Type) MayHaveKind(kind string) bool {
	stem := strings.TrimSuffix(strings.ToLower(kind), "y")
	return kind != SecretKind && (t.Kind == kind || strings.HasPrefix(t.Resource, stem))
}

// MayBeMeant reports whether a reference, which has no group, can mean an object of this type.
func (t Type) MayBeMeant(by Reference) bool {
	return t.Kind == by.Kind && (by.Kind != ClusterKind || t.IsCluster())
}

// IsSecret reports whether the reference is to one.
func (r Reference) IsSecret() bool { return r.Kind == SecretKind }

// MayNeed reports whether a provider's objects of this type can name something that their deletion needs.
func (t Type) MayNeed() bool {
	_, facts := t.Facts()
	isGuessed := facts.IsGuess && t.IsProviders() && !IsTemplate(t.Kind) && !t.isIn("bootstrap")
	return isGuessed || len(facts.Credentials) > 0 || len(facts.Needs) > 0
}

// IsAddress reports whether it is an IP address, a claim to one, or a pool of them.
func (t Type) IsAddress() bool { return t.isIn("ipam") }

// IsAddressClaim reports whether it is the claim by which a machine holds an address.
func (t Type) IsAddressClaim() bool { return t.IsAddress() && t.Kind == "IPAddressClaim" }

// isAccessory reports whether its objects stand for nothing at a provider.
func (t Type) isAccessory() bool {
	return t.IsAddress() || t.isIn("bootstrap") || t.isIn("addons") || IsCredential(t.Kind) || IsTemplate(t.Kind)
}

func (t Type) isIn(area string) bool { return t.Group == area+"."+Group }

// Depth is roughly how far beneath a Cluster the type's objects are.
func (t Type) Depth() int {
	upper := []string{NamespaceType.Kind, CRDType.Kind, ClusterKind, MachineDeploymentKind, "MachinePool", "MachineSet"}
	switch i := slices.Index(upper, t.Kind); {
	case i >= 0:
		return i
	case t.isIn("controlplane"):
		return len(upper)
	case t.Kind == MachineKind:
		return len(upper) + 1
	}
	return len(upper) + 2
}

// SharesProvider reports whether one provider has both types. Without their CRDs' labels, it goes by their kinds.
func (t Type) SharesProvider(other Type) bool {
	if !other.BelongsToClusterAPI() {
		return false
	}
	if t.Provider != "" && other.Provider != "" {
		return t.Provider == other.Provider
	}
	mine, _ := t.Facts()
	theirs, _ := other.Facts()
	if mine != providers.Unknown && theirs != providers.Unknown {
		return mine == theirs
	}
	return !other.IsCore() && providers.Stem(t.Kind) == providers.Stem(other.Kind)
}

// MayBeDeletedEarly reports whether it is a provider's cluster, control plane or identity.
func (c CRD) MayBeDeletedEarly() bool {
	endsWith := func(ending string) bool { return strings.HasSuffix(c.Resource, ending) }
	return c.Group != Group && slices.ContainsFunc([]string{"clusters", "controlplanes", "identities"}, endsWith)
}

// IsClusterOwner reports whether an owner is a Cluster.
func IsClusterOwner(owner metav1.OwnerReference) bool {
	return owner.Kind == ClusterKind && strings.HasPrefix(owner.APIVersion, Group+"/")
}

// IsDeploymentOwner reports whether an owner is a MachineDeployment.
func IsDeploymentOwner(owner metav1.OwnerReference) bool { return owner.Kind == MachineDeploymentKind }

// IsControllersFinalizer reports whether a finalizer is known to be that of the kind's own controller. That of a provider which
// is not known may also start with the provider's name.
func (t Type) IsControllersFinalizer(finalizer string) bool {
	provider, facts := t.Facts()
	switch {
	case !t.BelongsToClusterAPI():
		return false
	case t.CRD().Claims(finalizer), provider.Names(finalizer):
		return true
	}
	isNamed := func(name string) bool { return name != "" && strings.HasPrefix(finalizer, strings.ToLower(name)) }
	labelsName := strings.TrimPrefix(strings.TrimPrefix(t.Provider, "infrastructure-"), "control-plane-")
	return facts.IsGuess && !t.IsCore() && (isNamed(providers.Stem(t.Kind)) || isNamed(labelsName))
}

// DoesMachinesWork reports whether the type is a provider's machine or pool, or an object beneath one that stands for the same VM.
func (t Type) DoesMachinesWork() bool {
	_, facts := t.Facts()
	return t.IsProviders() && (facts.IsMachine || IsMachine(t.Kind))
}

// StallsWithout reports whether its controller is known to do nothing once that owner has gone.
func (t Type) StallsWithout(owner providers.Owners) bool {
	_, facts := t.Facts()
	return t.IsCore() || facts.StallsWithout&owner != 0
}

// KeepsMachinesBy reports whether a finalizer is the one by which Cluster API, or a control plane, takes machines down in order.
// Without it the garbage collector deletes them all at once.
func (t Type) KeepsMachinesBy(finalizer string) bool {
	_, isClusterAPIs := cleanups[finalizer]
	isControlPlanes := t.IsProviders() && IsControlPlane(t.Kind) && t.IsControllersFinalizer(finalizer)
	return t.IsCore() && isClusterAPIs && !NeedsTopology(finalizer) || isControlPlanes
}

// NeedsItsCluster reports whether its controller may do nothing once the Cluster has gone. Other kinds, such as Linode's VPC,
// finish after their Cluster in every deletion.
func (t Type) NeedsItsCluster() bool {
	return t.IsCore() || t.DoesMachinesWork() || t.IsProviders() && (IsProviderCluster(t.Kind) || IsControlPlane(t.Kind))
}

// IsInfrastructure reports whether the type belongs to an infrastructure provider.
func (t Type) IsInfrastructure() bool { return t.BelongsToClusterAPI() && t.isIn("infrastructure") }

// IsBootstrapConfig reports whether a kind that a Machine refers to is its bootstrap config.
func IsBootstrapConfig(kind string) bool { return strings.HasSuffix(kind, "Config") }
