package causes

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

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
	c := &Cause{Reason: ControllerNotReady, Message: fmt.Sprintf("Its controller, %s, is not ready", m)}
	for _, each := range d.ManagersOf(o, o.Pending()[0]) {
		lease, _ := d.Controllers.LeaseOf(each)
		if !lease.Renewed.IsZero() {
			c.detail(fmt.Sprintf("It last renewed its Lease, %s, %s ago", lease.Name, d.Age(lease.Renewed)))
		}
		hasNeverStarted := lease.Name == "" && d.Leases.WasRead() && !each.UnavailableSince.IsZero() && !each.HostNetwork
		if hasNeverStarted {
			c.detail("It has no Lease, so it may never have started")
		}
	}
	c.remedy(None, "Get it running, and the deletion finishes by itself", d.describeManager(m))
	// Asked for the Deployment's log, kubectl would wait for a pod where there is none.
	logs := d.Shell.Kubectl("logs", "-n", m.Namespace, "-l", labels.Set(m.PodLabels).String(), "-c", m.Container, "--tail=50")
	return c.advise("If it starts and fails, its log says why", logs)
}
