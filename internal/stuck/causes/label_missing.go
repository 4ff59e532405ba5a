package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// LabelMissing says that the object has lost the label by which its controller finds it.
const LabelMissing Reason = "label-missing"

var labelMissing = definition{word: LabelMissing, rank: 150, check: (*Diagnosis).labelMissing, weighsItself: true}

func (d *Diagnosis) labelMissing(o *graph.Object) *Cause {
	if _, labelled := o.Meta.Labels[capi.OwnedLabel]; labelled || !d.waitsForTopologyController(o) {
		return nil
	}
	c := &Cause{Reason: LabelMissing, Message: "It has lost the label " + capi.OwnedLabel + ", so its controller ignores it"}
	return c.remedy(None, "Put the label back", d.kubectl("label", o, capi.OwnedLabel+"="))
}
