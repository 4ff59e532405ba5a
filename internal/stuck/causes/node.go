package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
)

// This file has the causes of a Machine that waits for its node.

func drain(b evidence.Blocker) *Cause {
	draining := b.Draining()
	if b.GroupResource() != capi.Machines || draining.Type == "" || b.Has(capi.SkipDrainAnnotation) {
		return nil
	}
	c := &Cause{Message: "Its node is still being drained", Gist: evidence.Gist(b.Object, draining.Message)}
	c.detail(draining.Message).remedy(None, "Let those pods go, in the workload cluster", "")
	return c.remedy(Skips, "To stop waiting, and have the machine deleted with those pods on it",
		kubectl(b.Shell, "annotate", b.Object, capi.SkipDrainAnnotation+"="))
}

func volumes(b evidence.Blocker) *Cause {
	detaching := b.Detaching()
	if b.GroupResource() != capi.Machines || detaching.Type == "" || b.Has(capi.SkipVolumesAnnotation) {
		return nil
	}
	c := &Cause{Message: "Its node still has volumes attached", Gist: evidence.Gist(b.Object, detaching.Message)}
	c.detail(detaching.Message).remedy(None, "Get them detached, in the workload cluster", "")
	return c.remedy(Skips, "To stop waiting, and have the machine deleted with them attached",
		kubectl(b.Shell, "annotate", b.Object, capi.SkipVolumesAnnotation+"="))
}
