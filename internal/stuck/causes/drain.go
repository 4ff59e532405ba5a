package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Drain says that a Machine waits for pods to leave its node.
const Drain Reason = "drain"

var drain = definition{word: Drain, rank: 180, check: (*Diagnosis).drain}

func (d *Diagnosis) drain(o *graph.Object) *Cause {
	draining := o.Draining()
	if o.GroupResource() != capi.Machines || draining.Type == "" || o.Has(capi.SkipDrainAnnotation) {
		return nil
	}
	c := &Cause{Reason: Drain, Message: "Its node is still being drained", Gist: gist(o, draining.Message)}
	c.detail(draining.Message).remedy(None, "Let those pods go, in the workload cluster", "")
	return c.remedy(Skips, "To stop waiting, and have the machine deleted with those pods on it",
		d.kubectl("annotate", o, capi.SkipDrainAnnotation+"="))
}
