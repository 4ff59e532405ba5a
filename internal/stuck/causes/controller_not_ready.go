package causes

import (
	"fmt"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// ControllerNotReady says that the Deployment of the object's controller has no ready replica.
const ControllerNotReady Reason = "controller-not-ready"

var controllerNotReady = definition{word: ControllerNotReady, rank: 70, check: (*Diagnosis).controllerNotReady, mayGiveUp: true}

func (d *Diagnosis) controllerNotReady(o *graph.Object) *Cause {
	m, found := d.Manager(o)
	if !found || m.Ready {
		return nil
	}
	c := &Cause{Reason: ControllerNotReady, Message: fmt.Sprintf("Its controller, %s, is not ready", m), Ground: ControllerIsDown}
	for _, each := range d.ManagersOf(o, o.Pending()[0]) {
		lease, _ := d.Controllers.LeaseOf(each)
		if !lease.Renewed.IsZero() {
			c.detail(fmt.Sprintf("It last renewed its Lease, %s, %s ago", lease.Name, d.Age(lease.Renewed)))
		}
		if lease.Renewed.IsZero() || d.Now.Sub(snapshot.Latest(lease.Renewed, each.UnavailableSince)) < capi.Lasting {
			c.Ground = NoGround
		}
	}
	if written := statusWritten(o); c.Ground != NoGround && d.Now.Sub(written) < capi.Lasting {
		c.Ground = NoGround
		c.detail("But something wrote its status " + d.Age(written) + " ago, so a controller may run elsewhere")
	}
	return c.remedy(None, "Get it running, and the deletion finishes by itself", d.describeManager(m))
}

func statusWritten(o *graph.Object) time.Time {
	last := o.StatusWritten
	for _, c := range o.Conditions {
		last = snapshot.Latest(last, c.Time())
	}
	return last
}
