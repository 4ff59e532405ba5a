package graph

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// TemplateUse is a template, or a ClusterClass, from which a Cluster will make its next machine.
type TemplateUse struct {
	By       *Object
	Template capi.Reference
	Presence Presence
}

// TemplatesOf returns what a live Cluster needs in order to scale and heal. A group that is being retired needs nothing, and neither
// does an old MachineSet.
func (g *Graph) TemplatesOf(cluster *Object) (uses []TemplateUse) {
	makers := Where(g.Members(cluster), func(o *Object) bool {
		standsAlone := o.GroupResource() == capi.MachineSets && o.Meta.Labels[capi.DeploymentNameLabel] == "" && !o.hasDeployment()
		return (o.Class == capi.WorkerGroup || standsAlone) && !o.IsScaledToZero
	})
	makers = append(makers, g.Parts(cluster)...)
	if cluster.ClusterClass.Name != "" {
		class, presence := g.Find(cluster.ClusterClass)
		uses = append(uses, TemplateUse{cluster, cluster.ClusterClass, presence})
		if class != nil {
			makers = append(makers, class)
		}
	}
	for _, maker := range makers {
		for _, reference := range maker.References {
			if capi.IsTemplate(reference.Kind) && !maker.Terminating() {
				_, presence := g.Find(reference)
				uses = append(uses, TemplateUse{maker, reference, presence})
			}
		}
	}
	return uses
}

func (o *Object) hasDeployment() bool {
	return slices.ContainsFunc(o.Meta.OwnerReferences, capi.IsDeploymentOwner)
}
