package evidence

import (
	"cmp"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Loss is an object that is gone, and that a deletion may need.
type Loss struct {
	capi.Reference
	// Way leads to it from the object that names it, as in "Machine/a → VSphereDeploymentZone/b". It may be empty.
	Way string
	// Beside are the credentials and zones that the deletion needs, and that are gone too.
	Beside []capi.Reference
	// IsNamespaceGoing says that it cannot be created again, as its namespace is being deleted.
	IsNamespaceGoing bool
}

// Losses are the objects around a blocker that are known to be gone. Each pointer is nil if there is no such loss.
type Losses struct {
	// Namespace says that the blocker's namespace was forced out.
	Namespace bool
	Owners    []capi.Reference
	// Machine is the Machine above a provider's machine.
	Machine *capi.Reference
	// ProviderCluster is the one that a machine's Cluster refers to, and BootstrapConfig the one that its Machine does.
	ProviderCluster, BootstrapConfig *Loss
	// ManagedControlPlane is the one that a provider's pool has outlived.
	ManagedControlPlane *Loss
	// Needed is what a provider's facts say that the deletion needs, such as a zone.
	Needed *Loss
	// Missed is such an object that only the controller has missed, in the report MissedIn.
	Missed   *Loss
	MissedIn Report
	// Referred are those that the blocker's own spec names, credentials aside.
	Referred []*Loss
}

func (c *Case) lossesOf(o *graph.Object, said Said) Losses {
	_, namespace := c.NamespaceNamed(o.Meta.Namespace)
	losses := Losses{Namespace: namespace == graph.Absent, Owners: c.GoneOwners(o), ProviderCluster: c.lostProviderCluster(o)}
	losses.Referred = c.lostReferences(o, o, func(kind string) bool { return !capi.IsCredential(kind) })
	lineage := append([]*graph.Object{o}, graph.Ancestors(o)...)
	for _, member := range lineage {
		gone := c.GoneOwners(member)
		if i := slices.IndexFunc(gone, func(owner capi.Reference) bool { return owner.Kind == capi.MachineKind }); i >= 0 {
			losses.Machine = cmp.Or(losses.Machine, &gone[i])
		}
		if member.GroupResource() == capi.Machines {
			losses.BootstrapConfig = cmp.Or(losses.BootstrapConfig, cmp.Or(c.lostReferences(o, member, capi.IsBootstrapConfig)...))
		}
	}
	if !o.IsProviders() {
		return losses
	}
	if cluster, _ := c.ClusterOf(o); cluster != nil && capi.IsPool(o.Kind) {
		losses.ManagedControlPlane = cmp.Or(c.lostReferences(o, cluster, capi.IsManagedControlPlane)...)
	}
	for _, chain := range c.NeedChains(o) {
		if chain.End == graph.Absent && losses.Needed == nil {
			losses.Needed = c.lossOf(o, chain.Last())
			losses.Needed.Way = chain.String()
		}
	}
	for _, r := range said.Failures.Where(Report.IsFromController) {
		missed, isNamed := capi.MissedIn(r.Text, o.Meta.Namespace)
		if _, presence := c.Find(missed); isNamed && presence != graph.Present && losses.Missed == nil {
			losses.Missed, losses.MissedIn = c.lossOf(o, missed), r
		}
	}
	return losses
}

// lostReferences returns the objects of some kinds that the referrer names, and that are gone.
func (c *Case) lostReferences(o, referrer *graph.Object, isWanted func(kind string) bool) (lost []*Loss) {
	for _, reference := range referrer.References {
		if _, presence := c.Find(reference); presence == graph.Absent && isWanted(reference.Kind) {
			loss := c.lossOf(o, reference)
			loss.Way = referrer.String() + " → " + graph.Describe(reference)
			lost = append(lost, loss)
		}
	}
	return lost
}

func (c *Case) lostProviderCluster(o *graph.Object) *Loss {
	cluster, _ := c.ClusterOf(o)
	standsForSomething := capi.IsMachine(o.Kind) || len(o.Orphans()) > 0
	if cluster == nil || o.IsCore() || !standsForSomething {
		return nil
	}
	// A managed control plane does the work of its provider's cluster, as on EKS.
	if slices.ContainsFunc(c.Parts(o), o.SharesProvider) || capi.IsControlPlane(o.Kind) {
		return nil
	}
	return cmp.Or(c.lostReferences(o, cluster, capi.IsProviderCluster)...)
}

func (c *Case) lossOf(o *graph.Object, gone capi.Reference) *Loss {
	loss := &Loss{Reference: c.Resolve(gone)}
	namespace, _ := c.NamespaceNamed(loss.Namespace)
	loss.IsNamespaceGoing = namespace != nil && namespace.Terminating()
	for _, chain := range append(c.Chains(c.Holder(o)), c.NeedChains(o)...) {
		if chain.End == graph.Absent && c.Resolve(chain.Last()) != loss.Reference {
			loss.Beside = append(loss.Beside, chain.Last())
		}
	}
	return loss
}
