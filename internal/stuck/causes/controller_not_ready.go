package causes

import (
	"fmt"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// ControllerNotReady says that the Deployment of the object's controller has no ready replica.
const ControllerNotReady Reason = "controller-not-ready"

var controllerNotReady = definition{word: ControllerNotReady, rank: 70, check: (*Diagnosis).controllerNotReady, mayGiveUp: true}

func (d *Diagnosis) controllerNotReady(o *graph.Object) *Cause {
	m, found := d.Manager(o)
	if !found || m.Ready {
		return nil
	}
	c := &Cause{Reason: ControllerNotReady, Message: fmt.Sprintf("Its controller, %s, is not ready", m), controllerDown: true}
	for _, each := range d.ManagersOf(o, o.Pending()[0]) {
		lease, leased := d.Controllers.LeaseOf(each)
		if leased && !lease.Renewed.IsZero() {
			c.detail(fmt.Sprintf("It last renewed its Lease, %s, %s ago", lease.Name, d.Age(lease.Renewed)))
		}
		isLongGone := leased && !lease.Renewed.IsZero() && d.Now.Sub(lease.Renewed) >= provenAfter
		c.controllerDown = c.controllerDown && isLongGone && d.Now.Sub(each.UnavailableSince) >= provenAfter
	}
	return c.remedy(None, "Get it running, and the deletion finishes by itself", d.describeManager(m))
}
