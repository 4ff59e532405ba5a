package evidence

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Controller is the Deployment that should move an object on.
type Controller struct {
	// Manager is zero unless IsFound.
	capi.Manager
	IsFound bool
	// IsAbsent says that every Deployment of a real cluster was read, and that none runs the object's provider.
	IsAbsent bool
	// Leader is the pod that holds its Lease, or "".
	Leader string
	// Leases has one for each Deployment that could do the work. One that has no name stands for a manager that may never have started.
	Leases []capi.Lease
	// HasWholeLog says that its silence means something.
	HasWholeLog bool
	// RetiresTopology says that the object's Cluster API no longer uses the topology finalizers.
	RetiresTopology bool
}

// IsDown reports whether its Deployment was found, and has no ready replica.
func (c Controller) IsDown() bool { return c.IsFound && !c.Ready }

func (c *Case) controllerOf(o *graph.Object) Controller {
	controller := c.asController(c.Manager(o))
	controller.IsAbsent = !controller.IsFound && c.Managers.WasRead() && o.Provider != "" && !c.Dump
	controller.RetiresTopology = o.IsCore() && c.TopologyFinalizersRetired(o)
	if !controller.IsDown() {
		return controller
	}
	for _, m := range c.ManagersOf(o, o.Pending()[0]) {
		lease, hasLease := c.Controllers.LeaseOf(m)
		mayNeverHaveStarted := c.Leases.WasRead() && !m.UnavailableSince.IsZero() && !m.HostNetwork
		if hasLease || mayNeverHaveStarted {
			controller.Leases = append(controller.Leases, lease)
		}
	}
	return controller
}

func (c *Case) asController(m capi.Manager, isFound bool) Controller {
	controller := Controller{Manager: m, IsFound: isFound}
	if lease, _ := c.Controllers.LeaseOf(m); m.HasPod(lease.Pod) {
		controller.Leader = lease.Pod
	}
	controller.HasWholeLog = slices.ContainsFunc(c.Logs, func(log snapshot.Log) bool {
		return log.Manager == m.String() && log.Lines.WasRead() && log.Gap == ""
	})
	return controller
}

// Hook says who must remove the first deletion hook that a Machine waits for.
type Hook struct {
	Owner Controller
	// IsControlPlanes says that it is the hook by which a control plane keeps a Machine until its etcd member can go.
	IsControlPlanes bool
}

func (c *Case) hookOf(o *graph.Object) Hook {
	hooks := o.AwaitedHooks()
	if len(hooks) == 0 {
		return Hook{}
	}
	m, isControlPlanes, isFound := c.HookManager(o, hooks[0])
	return Hook{Owner: c.asController(m, isFound), IsControlPlanes: isControlPlanes}
}
