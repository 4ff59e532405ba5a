package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// providerClusterMissing is a lead, and no proof: some providers delete a machine without their cluster.
func (d *Diagnosis) providerClusterMissing(o *graph.Object, failures []Report) *Cause {
	cluster, _ := d.ClusterOf(o)
	if cluster == nil || o.IsCore() || !clusterapi.IsMachine(o.Kind) && len(o.Orphans()) == 0 {
		return nil
	}
	// A managed control plane does the work of its provider's cluster, as on EKS.
	if slices.ContainsFunc(d.Parts(o), o.SharesProvider) || clusterapi.IsControlPlane(o.Kind) {
		return nil
	}
	for _, reference := range cluster.References {
		if _, presence := d.Find(reference); presence == graph.Absent && clusterapi.IsProviderCluster(reference.Kind) {
			c := &Cause{Reason: ReferenceMissing, Message: "Its provider's cluster is gone, and most providers need that to delete a machine"}
			c.detail(cluster.String() + " → " + graph.Describe(reference) + ", which does not exist")
			return d.recreate(d.quote(c, o, failures...), reference, nil)
		}
	}
	return nil
}

// referenceMissing blames what the object refers to, if its controller names that or gives no other reason.
func (d *Diagnosis) referenceMissing(o *graph.Object, failures []Report) *Cause {
	for _, reference := range o.References {
		if _, presence := d.Find(reference); presence != graph.Absent || clusterapi.IsCredential(reference.Kind) {
			continue
		}
		naming := slices.DeleteFunc(slices.Clone(failures), func(r Report) bool {
			return !strings.Contains(r.text, reference.Name) || !strings.Contains(r.text, reference.Kind) || !clusterapi.TellsOfAbsence(r.text)
		})
		// Cluster API's own kinds wait for what they refer to to go, and a machine's template has done its work.
		needsIt := clusterapi.IsControlPlane(o.Kind) && slices.ContainsFunc(o.Children(), isLiveMachine)
		if len(naming) == 0 && !needsIt {
			continue
		}
		c := &Cause{Reason: ReferenceMissing, Message: "It refers to " + graph.Describe(reference) + ", which does not exist"}
		return d.recreate(d.quote(c, o, append(naming, failures...)...), reference, nil)
	}
	return nil
}

func isLiveMachine(o *graph.Object) bool { return clusterapi.IsMachine(o.Kind) && !o.Terminating() }

// recreate adds the remedy for a missing object. The holder, if there is one, can be pointed at other credentials.
func (d *Diagnosis) recreate(c *Cause, missing clusterapi.Reference, holder *graph.Object) *Cause {
	namespace, _ := d.NamespaceNamed(d.Resolve(missing).Namespace)
	if namespace == nil || !namespace.Terminating() {
		const again = "Create that %s again, as it was, and the deletion finishes at the controller's next try"
		return c.remedy(None, fmt.Sprintf(again, missing.Kind), "")
	}
	c.detail("Nothing can be created again in namespace " + namespace.Meta.Name + ", as that is being deleted")
	if holder == nil {
		return c
	}
	return c.remedy(None, "If the provider takes credentials from outside the namespace, point "+holder.String()+" at the same ones there",
		d.kubectl("edit", holder))
}

// goneOwners names the owners of Cluster API or a provider that it has lost. Most providers do nothing for such an object.
func (d *Diagnosis) goneOwners(o *graph.Object) (lines []string) {
	if o.IsCore() {
		return nil
	}
	for _, owner := range o.Meta.OwnerReferences {
		reference := clusterapi.Reference{Namespace: o.Meta.Namespace, Kind: owner.Kind, Name: owner.Name}
		if _, presence := d.Find(reference); presence == graph.Absent && strings.Contains(owner.APIVersion, clusterapi.Group) {
			lines = append(lines, "Its owner, "+graph.Describe(reference)+", is gone")
		}
	}
	return lines
}
