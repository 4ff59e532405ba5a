package causes

import (
	"fmt"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// ControllerAbsent says that no Deployment runs the object's controller.
const ControllerAbsent Reason = "controller-absent"

var controllerAbsent = definition{word: ControllerAbsent, rank: 90, check: (*Diagnosis).controllerAbsent, mayGiveUp: true}

func (d *Diagnosis) controllerAbsent(o *graph.Object) *Cause {
	if _, found := d.Manager(o); found || !d.Managers.WasRead() || o.Provider == "" || d.Dump || d.busyChild(o) != nil {
		return nil
	}
	c := &Cause{Reason: ControllerAbsent, Message: "Its controller was not found"}
	c.detail(fmt.Sprintf("No Deployment has the label %s=%s, or serves the webhooks of %s", capi.ProviderLabel, o.Provider, o.Kind))
	c.detail(d.goneOwners(o)...)
	return c.remedy(None, "Unless it runs outside this cluster, install that provider again, and the deletion finishes by itself", "")
}
