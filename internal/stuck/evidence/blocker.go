package evidence

import (
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Blocker is an object, its controller, and what they have said. It never changes once it is built.
type Blocker struct {
	*graph.Object
	Shell shell.Shell
	Now   time.Time
	// IsStuck says that it has been the blocker for Patience.Stuck, and IsOverdue that it has been so for Patience.Slow.
	IsStuck, IsOverdue bool

	Family     Family
	Controller Controller
	Said       Said
	Login      Login
	Losses     Losses
	Use        Use
	Hook       Hook
	Guard      Guard
	Unread     Unread
	// Obstacle is someone else's webhook or policy that refuses the removal of its finalizer, or nil.
	Obstacle *Obstacle
	// DeadAPIs are the APIServices that do not answer.
	DeadAPIs []snapshot.APIService
}

// Family is the Cluster that a blocker belongs to.
type Family struct {
	// Cluster is nil unless Presence is graph.Present.
	Cluster  *graph.Object
	Presence graph.Presence
	// Members are all that belongs to the Cluster, and the Cluster.
	Members []*graph.Object
	// Machines must go before the blocker can. Only a Cluster, a provider's cluster and a control plane have any.
	Machines []*graph.Object
	// Deployment is the MachineDeployment that the blocker's label names, or nil.
	Deployment *graph.Object
	// Relatives are the parts of the blocker's own provider, which may know its region.
	Relatives []*capi.Object
	// IsHost says that its machines are this cluster's own Nodes.
	IsHost bool
	// IsMoving says that clusterctl move has marked a member.
	IsMoving bool
}

// Use says who still needs a blocker that is a Secret, an identity or a zone.
type Use struct {
	// Users cannot be deleted without it, and Keepers name or own it and have a finalizer.
	Users, Keepers []*graph.Object
	// Unread says why there may be more.
	Unread error
}

// Blocker gathers all that is known of a terminating object.
func (c *Case) Blocker(o *graph.Object) Blocker {
	b := c.Foresee(o)
	b.Use.Users, b.Use.Unread = c.Users(o)
	b.Use.Keepers = c.Keepers(o)
	b.Hook = c.hookOf(o)
	b.Guard = c.guardOf(o, b.Said)
	b.Obstacle = c.obstacleTo(o, b.Said)
	b.Unread = c.unreadOf(o)
	b.DeadAPIs = c.APIServices.OrEmpty()
	return b
}

// Foresee gathers as much as tells whether the deletion of a live object would stick.
func (c *Case) Foresee(o *graph.Object) Blocker {
	b := Blocker{Object: o, Shell: c.Shell, Now: c.Now, Family: c.familyOf(o), Controller: c.controllerOf(o), Said: c.saidOf(o)}
	waited := c.waited(o)
	b.IsStuck, b.IsOverdue = waited >= c.Patience.Stuck, waited >= c.Patience.Slow
	b.Losses = c.lossesOf(o, b.Said)
	b.Login = c.loginOf(o, b.Losses)
	return b
}

// IsHost reports whether a machine of the object's Cluster is a Node of the cluster that was read.
func (c *Case) IsHost(o *graph.Object) bool { return c.hosts.Has(o.ClusterReference()) }

func (c *Case) familyOf(o *graph.Object) Family {
	family := Family{Members: c.Members(o), Machines: c.Machines(o), IsMoving: c.moving.Has(o.ClusterReference())}
	family.Relatives, family.IsHost = c.Relatives(o), c.IsHost(o)
	family.Cluster, family.Presence = c.ClusterOf(o)
	if name := o.Meta.Labels[capi.DeploymentNameLabel]; name != "" {
		family.Deployment, _ = c.Find(capi.Reference{Namespace: o.Meta.Namespace, Kind: capi.MachineDeploymentKind, Name: name})
	}
	return family
}
