package causes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// ReferenceMissing says that another object that the deletion needs does not exist.
const ReferenceMissing Reason = "reference-missing"

var referenceMissing = definition{word: ReferenceMissing, rank: 130, check: (*Diagnosis).referenceMissing, mayGiveUp: true}

func (d *Diagnosis) referenceMissing(o *graph.Object) *Cause {
	return cmp.Or(d.providerClusterMissing(o), d.neededMissing(o), d.bootstrapMissing(o), d.referredMissing(o))
}

// bootstrapMissing blames a config that went before its Machine, if a controller speaks of that, or the Machine has stalled.
func (d *Diagnosis) bootstrapMissing(o *graph.Object) *Cause {
	lineage := append([]*graph.Object{o}, graph.Ancestors(o)...)
	machines := graph.Where(lineage, func(o *graph.Object) bool { return o.GroupResource() == capi.Machines })
	if len(machines) == 0 {
		return nil
	}
	for _, config := range machines[0].References {
		if _, presence := d.Find(config); presence != graph.Absent || !capi.IsBootstrapConfig(config.Kind) {
			continue
		}
		speaksOfIt := func(r Report) bool {
			return strings.Contains(strings.ToLower(r.text), "bootstrap") || strings.Contains(r.text, config.Kind)
		}
		// Cluster API deletes the config itself, once the provider's machine has gone.
		hasStalled := o.IsCore() && slices.ContainsFunc(o.Children(), isLiveMachine) && d.waited(o) >= d.Patience.Stuck
		if hasStalled || slices.ContainsFunc(d.failures(o), speaksOfIt) {
			c := &Cause{Reason: ReferenceMissing, Message: "The bootstrap config " + graph.Describe(config) + " went before its Machine"}
			return d.recreate(d.quote(c, o, d.failures(o)...), o, config, nil)
		}
	}
	return nil
}

// neededMissing covers what a provider's facts say that a deletion needs, such as a Machine's zone.
func (d *Diagnosis) neededMissing(o *graph.Object) *Cause {
	if !o.IsProviders() {
		return nil
	}
	c := &Cause{Reason: ReferenceMissing}
	for _, chain := range d.NeedChains(o) {
		if chain.End == graph.Absent {
			c.Message = "Its deletion needs " + graph.Describe(chain.Last()) + ", which does not exist"
			return d.recreate(d.quote(c.detail(describe(chain)), o, d.failures(o)...), o, chain.Last(), nil)
		}
	}
	for _, r := range d.failures(o) {
		missed, found := capi.MissedIn(r.text, o.Meta.Namespace)
		if _, presence := d.Find(missed); found && r.isFromController() && presence != graph.Present {
			c.Message = "Its controller says that " + graph.Describe(missed) + ", which it needs, does not exist"
			return d.recreate(d.quote(c, o, r), o, missed, nil)
		}
	}
	return nil
}

// providerClusterMissing is a lead, and no proof: some providers delete a machine without their cluster.
func (d *Diagnosis) providerClusterMissing(o *graph.Object) *Cause {
	failures := d.failures(o)
	cluster, _ := d.ClusterOf(o)
	if cluster == nil || o.IsCore() || !capi.IsMachine(o.Kind) && len(o.Orphans()) == 0 {
		return nil
	}
	// A managed control plane does the work of its provider's cluster, as on EKS.
	if slices.ContainsFunc(d.Parts(o), o.SharesProvider) || capi.IsControlPlane(o.Kind) {
		return nil
	}
	for _, reference := range cluster.References {
		if _, presence := d.Find(reference); presence == graph.Absent && capi.IsProviderCluster(reference.Kind) {
			c := &Cause{Reason: ReferenceMissing, Message: "Its provider's cluster is gone, and most providers need that to delete a machine"}
			c.detail(cluster.String() + " → " + graph.Describe(reference) + ", which does not exist")
			return d.recreate(d.quote(c, o, failures...), o, reference, nil)
		}
	}
	return nil
}

// referredMissing blames what the object refers to, if its controller names that or gives no other reason.
func (d *Diagnosis) referredMissing(o *graph.Object) *Cause {
	failures := d.failures(o)
	for _, reference := range o.References {
		if _, presence := d.Find(reference); presence != graph.Absent || capi.IsCredential(reference.Kind) {
			continue
		}
		// A whole manifest that is deleted loses its templates at once, and its deletion nearly always finishes without them.
		if capi.IsTemplate(reference.Kind) && (o.IsCore() || d.waited(o) < d.Patience.Stuck) {
			continue
		}
		naming := slices.DeleteFunc(slices.Clone(failures), func(r Report) bool {
			return !strings.Contains(r.text, reference.Name) || !strings.Contains(r.text, reference.Kind) || !capi.TellsOfAbsence(r.text)
		})
		// Cluster API's own kinds wait for what they refer to to go, and a machine's template has done its work.
		needsIt := capi.IsControlPlane(o.Kind) && slices.ContainsFunc(o.Children(), isLiveMachine)
		if len(naming) == 0 && !needsIt {
			continue
		}
		c := &Cause{Reason: ReferenceMissing, Message: "It refers to " + graph.Describe(reference) + ", which does not exist"}
		return d.recreate(d.quote(c, o, append(naming, failures...)...), o, reference, nil)
	}
	return nil
}

func isLiveMachine(o *graph.Object) bool { return capi.IsMachine(o.Kind) && !o.Terminating() }
