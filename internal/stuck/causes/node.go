package causes

import (
	"strings"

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
	step := "In the workload cluster, take off any finalizer that keeps those pods, and delete them with --force"
	isBudget := strings.Contains(draining.Message, "budget") // That guards a service, and its owner can always end the wait.
	if isBudget {
		step = "In the workload cluster, give that PodDisruptionBudget room: mend or add a replica of its pods, or lower the budget"
	}
	c.detail(draining.Message).remedy(None, step, "")
	return c.orSkip(b.IsOverdue && !isBudget, "To stop waiting, and have the machine deleted with those pods on it",
		kubectl(b.Shell, "annotate", b.Object, capi.SkipDrainAnnotation+"="))
}

func volumes(b evidence.Blocker) *Cause {
	detaching := b.Detaching()
	if b.GroupResource() != capi.Machines || detaching.Type == "" || b.Has(capi.SkipVolumesAnnotation) {
		return nil
	}
	c := &Cause{Message: "Its node still has volumes attached", Gist: evidence.Gist(b.Object, detaching.Message)}
	c.detail(detaching.Message).remedy(None, "In the workload cluster, get the CSI driver running, and end the pods that use them", "")
	return c.orSkip(b.IsOverdue, "To stop waiting, and have the machine deleted with them attached",
		kubectl(b.Shell, "annotate", b.Object, capi.SkipVolumesAnnotation+"="))
}
