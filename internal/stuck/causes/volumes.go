package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Volumes says that a Machine waits for volumes to be detached from its node.
const Volumes Reason = "volumes"

var volumes = definition{word: Volumes, rank: 190, check: (*Diagnosis).volumes}

func (d *Diagnosis) volumes(o *graph.Object) *Cause {
	detaching := o.Detaching()
	if o.GroupResource() != capi.Machines || detaching.Type == "" || o.Has(capi.SkipVolumesAnnotation) {
		return nil
	}
	c := &Cause{Reason: Volumes, Message: "Its node still has volumes attached", Gist: gist(o, detaching.Message)}
	c.detail(detaching.Message).remedy(None, "Get them detached, in the workload cluster", "")
	return c.remedy(Skips, "To stop waiting, and have the machine deleted with them attached",
		d.kubectl("annotate", o, capi.SkipVolumesAnnotation+"="))
}
