package causes

import (
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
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

// orSkipNode is for a stuck Machine that has not come as far as its provider's machine, and names no wait. All that Cluster API does
// before that is to empty the node, which it cannot do while the workload cluster does not answer.
func orSkipNode(c *Cause, b evidence.Blocker) *Cause {
	untouched := graph.Where(b.Children(), isLiveMachine)
	isSkipped := b.Has(capi.SkipDrainAnnotation) && b.Has(capi.SkipVolumesAnnotation)
	if b.GroupResource() != capi.Machines || !b.IsStuck || len(untouched) == 0 || isSkipped {
		return c
	}
	c.detail("Cluster API has not deleted " + untouched[0].String() + " yet. It first empties the node")
	return c.orSkip(b.IsOverdue, "To skip that, and have the machine deleted with its pods and volumes on it",
		kubectl(b.Shell, "annotate", b.Object, "--overwrite", capi.SkipDrainAnnotation+"=", capi.SkipVolumesAnnotation+"="))
}
