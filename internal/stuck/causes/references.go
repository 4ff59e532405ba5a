package causes

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// recreate adds the remedy for a missing object. The holder, if there is one, can be pointed at other credentials.
func (d *Diagnosis) recreate(c *Cause, missing capi.Reference, holder *graph.Object) *Cause {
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
		reference := capi.Reference{Namespace: o.Meta.Namespace, Kind: owner.Kind, Name: owner.Name}
		group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
		if _, presence := d.Find(reference); presence == graph.Absent && capi.IsInDomain(group) {
			lines = append(lines, "Its owner, "+graph.Describe(reference)+", is gone")
		}
	}
	return lines
}
