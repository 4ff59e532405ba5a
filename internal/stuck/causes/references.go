package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// recreate adds the remedy for a missing object. The holder, if there is one, can be pointed at other credentials.
func (d *Diagnosis) recreate(c *Cause, o *graph.Object, missing capi.Reference, holder *graph.Object) *Cause {
	namespace, _ := d.NamespaceNamed(d.Resolve(missing).Namespace)
	if namespace == nil || !namespace.Terminating() {
		return c.remedy(None, "Create that "+missing.Kind+" again, as it was"+d.alongWith(o, missing)+". "+thenRetry, d.retryCommand(o))
	}
	c.detail("Nothing can be created again in namespace " + namespace.Meta.Name + ", as that is being deleted")
	if holder == nil {
		return c
	}
	c.remedy(None, "If the provider takes credentials from outside the namespace, point "+holder.String()+" at the same ones there",
		d.kubectl("edit", holder))
	return c.remedy(None, thenRetry, d.retryCommand(o))
}

// alongWith names what else must be created again: all that is known to be missing, and what may have gone with the first.
func (d *Diagnosis) alongWith(o *graph.Object, first capi.Reference) (words string) {
	for _, chain := range append(d.Chains(d.Holder(o)), d.NeedChains(o)...) {
		if chain.End == graph.Absent && d.Resolve(chain.Last()) != d.Resolve(first) {
			words += ", and " + graph.Describe(chain.Last()) + " too"
		}
	}
	switch {
	case capi.IsProviderCluster(first.Kind):
		words += ", with the identity or the Secret that it named if that has gone too"
	case capi.IsCredential(first.Kind) && !first.IsSecret():
		words += ", with the Secret that it named if that has gone too"
	}
	return words
}

// goneOwners names the owners that a provider's object has lost. Most providers do nothing for such an object.
func (d *Diagnosis) goneOwners(o *graph.Object) (lines []string) {
	if o.IsCore() {
		return nil
	}
	for _, owner := range d.GoneOwners(o) {
		lines = append(lines, "Its owner, "+graph.Describe(owner)+", is gone")
	}
	return lines
}
