package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Paused says that an annotation keeps the controller off the object.
const Paused Reason = "paused"

var paused = definition{word: Paused, rank: 40, check: (*Diagnosis).paused, weighsItself: true}

func (d *Diagnosis) paused(o *graph.Object) *Cause {
	if !o.Has(capi.PausedAnnotation) {
		return nil
	}
	c := &Cause{Reason: Paused, Message: "It has the annotation " + capi.PausedAnnotation}
	return unpausing(c, []*graph.Object{o}, d.kubectl("annotate", o, capi.PausedAnnotation+"-"))
}
