package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// NotKnown says that the object may wait for one that could not be read.
const NotKnown Reason = "not-read"

var notKnown = definition{word: NotKnown, rank: 220, check: (*Diagnosis).notKnown}

// notKnown keeps an object from being blamed when it is likely to wait for one that was not read.
func (d *Diagnosis) notKnown(o *graph.Object) *Cause {
	if !o.BelongsToClusterAPI() || len(d.hidden) == 0 {
		return nil
	}
	for _, kind := range d.UnreadKinds(capi.Own) {
		isNear := refersTo(o, kind.Type) || kind.Type.Provider == o.Provider || kind.Type.GroupResource() == capi.Clusters
		if isNear && !kind.Type.IsTemplateResource() {
			c := &Cause{Reason: NotKnown, Message: "It may wait for " + kind.Type.GroupResource().String() + ", which could not be read"}
			c.detail(kind.Objects.Failure().Error)
			if d.Dump {
				return c.remedy(None, "Add them to the files, or their CRD if there are none", "")
			}
			return c.remedy(None, "Put that right first. If it is a conversion webhook, Cluster API is held up by it too", "")
		}
	}
	return d.unknownKind(o)
}

// unknownKind covers a provider with an API group of its own, which only the list of CRDs would have shown.
func (d *Diagnosis) unknownKind(o *graph.Object) *Cause {
	failure := d.CRDs.Failure()
	if failure == nil || !o.IsCore() {
		return nil
	}
	for _, reference := range o.References {
		if _, known := d.OwnType(reference.Kind); !known && !capi.IsTemplate(reference.Kind) && !capi.IsCredential(reference.Kind) {
			c := &Cause{Reason: NotKnown, Message: "It may wait for " + graph.Describe(reference) + ", whose kind could not be found"}
			return c.detail(failure.Error).remedy(None, "Ask again as a user who may list CRDs", "")
		}
	}
	return nil
}
