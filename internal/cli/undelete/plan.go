package undelete

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// plan says what becomes of each of a Cluster's objects. Making one touches no client and no clock.
type plan struct {
	cluster *graph.Object
	// replaced are the terminating objects that get a live copy, with each owner ahead of what it owns.
	replaced []*graph.Object
	// kept are the Machines and pools that keep their machines, whether or not they are replaced.
	kept []*graph.Object
	// going are the terminating objects that finish going, and lost those of them that have no owner among the rest.
	going, lost []*graph.Object
	// tooLate says why nothing can be replaced. It is empty if the plan can be carried out.
	tooLate  string
	isMoving bool
}

// isReplaceable is false of a provider's infrastructure. Its controller may have told the cloud to delete, and a copy cannot undo that.
func isReplaceable(o *graph.Object) bool {
	return o.IsCore() || o.BelongsToClusterAPI() && capi.IsControlPlane(o.Kind)
}

func newPlan(v *inventory, name string) plan {
	p := plan{cluster: v.cluster(name)}
	if p.cluster == nil {
		p.tooLate = "the Cluster has finished going"
		return p
	}
	members := membersOf(v, p.cluster)
	p.isMoving = isMoving(v, p.cluster)
	p.kept = graph.Where(members, func(o *graph.Object) bool { return o.IsCore() && capi.IsMachine(o.Kind) && !hasLostMachine(v, o) })
	p.tooLate = p.whyTooLate(v, members)
	for _, o := range graph.Where(members, (*graph.Object).Terminating) {
		if isReplaceable(o) && !hasLostMachine(v, o) && !p.isMadeAnew(v, o) {
			p.replaced = append(p.replaced, o)
		} else if !v.released.Has(o.Meta.UID) {
			p.going = append(p.going, o)
		}
	}
	slices.SortStableFunc(p.replaced, func(a, b *graph.Object) int { return a.Depth() - b.Depth() })
	going := sets.New(p.going...)
	p.lost = graph.Where(p.going, func(o *graph.Object) bool {
		return o.IsCore() && capi.IsMachine(o.Kind) || !going.HasAny(o.Owners()...)
	})
	return p
}

// isMoving reports whether clusterctl move has begun to take the Cluster away. A move pauses it first, so a mark on a member of a
// Cluster that was running is left from one that was abandoned.
func isMoving(v *inventory, cluster *graph.Object) bool {
	isMarked := func(o *graph.Object) bool { return o.Has(capi.MoveAnnotation) }
	wasPaused := cluster.Paused && !cluster.Has(pauseAnnotation)
	return isMarked(cluster) || wasPaused && slices.ContainsFunc(v.Members(cluster), isMarked)
}

// membersOf returns the Cluster, all that belongs to it, and its credentials.
func membersOf(v *inventory, cluster *graph.Object) []*graph.Object {
	members := sets.New(v.Members(cluster)...).Insert(graph.Descendants(cluster)...)
	for _, part := range v.Parts(cluster) {
		for _, chain := range v.Chains(part) {
			if credentials, _ := v.Find(chain.Last()); credentials != nil {
				members.Insert(credentials)
			}
		}
	}
	return graph.Where(v.Objects, members.Has)
}

// hasLostMachine reports whether it is a Machine or a pool whose provider may be shutting it down already.
func hasLostMachine(v *inventory, o *graph.Object) bool {
	if !o.IsCore() || !capi.IsMachine(o.Kind) {
		return false
	}
	isShuttingDown := func(o *graph.Object) bool { return o.Terminating() && o.DoesMachinesWork() }
	for _, reference := range o.References {
		if capi.IsBootstrapConfig(reference.Kind) || capi.IsTemplate(reference.Kind) {
			continue
		}
		machine, _ := v.Find(reference)
		if machine == nil {
			return o.Terminating()
		}
		// A pool outlives its single machines.
		if machine.Terminating() || !capi.IsPool(o.Kind) && slices.ContainsFunc(graph.Descendants(machine), isShuttingDown) {
			return true
		}
	}
	return hasLeftEtcd(o)
}

// hasLeftEtcd reports whether a live control plane has let go of a terminating Machine, which it does once the etcd member is out.
func hasLeftEtcd(machine *graph.Object) bool {
	isLivePlane := func(o *graph.Object) bool {
		provider, _ := o.Facts()
		return capi.IsControlPlane(o.Kind) && !o.Terminating() && provider.EtcdHook != ""
	}
	return machine.Terminating() && slices.ContainsFunc(machine.Owners(), isLivePlane) && !machine.HasQuorumHook()
}

// isMadeAnew reports whether it is a group of a ClusterClass that has neither its templates nor a machine left. Cluster API deletes
// those templates at once, and makes new ones only for a new group.
func (p plan) isMadeAnew(v *inventory, o *graph.Object) bool {
	group := o
	if name := o.Meta.Labels[capi.DeploymentNameLabel]; o.GroupResource() == capi.MachineSets {
		group, _ = v.Find(capi.Reference{Namespace: o.Meta.Namespace, Kind: capi.MachineDeploymentKind, Name: name})
	}
	isGenerated := group != nil && group.GroupResource() == capi.MachineDeployments && metav1.HasLabel(group.Meta, capi.OwnedLabel)
	if !isGenerated || !group.Terminating() {
		return false
	}
	isGone := func(template capi.Reference) bool {
		_, presence := v.Find(template)
		return presence == graph.Absent
	}
	isInGroup := func(machine *graph.Object) bool {
		return machine.Meta.Labels[capi.DeploymentNameLabel] == group.Meta.Name
	}
	return slices.ContainsFunc(group.References, isGone) && !slices.ContainsFunc(p.kept, isInGroup)
}

func (p plan) whyTooLate(v *inventory, members []*graph.Object) string {
	if v.isNamespaceGoing {
		return "its namespace is being deleted, and nothing can be created there"
	}
	infrastructure, controlPlane := p.cluster.Parts()
	if infrastructure.Name == "" && controlPlane.Name == "" {
		return "it has neither a control plane nor a provider's cluster"
	}
	for _, reference := range []capi.Reference{controlPlane, infrastructure} {
		switch part, _ := v.Find(reference); {
		case reference.Name == "":
		case part == nil:
			return graph.Describe(reference) + " has gone"
		case part.Terminating() && (reference == infrastructure || part.Managed || !isReplaceable(part)):
			return part.String() + " is being deleted, and its provider may have begun to take it down"
		}
	}
	return p.whyNoQuorum(v, members, controlPlane)
}

// whyNoQuorum counts the control plane's Machines if its deletion has begun. The etcd member of one that has gone still counts
// against the rest.
func (p plan) whyNoQuorum(v *inventory, members []*graph.Object, reference capi.Reference) string {
	runsControlPlane := func(o *graph.Object) bool { return o.Class == capi.ControlPlaneMachine }
	all, kept := len(graph.Where(members, runsControlPlane)), len(graph.Where(p.kept, runsControlPlane))
	plane, _ := v.Find(reference)
	if plane != nil && plane.Terminating() {
		if all == 0 {
			return plane.String() + " is being deleted, and has no Machine that would keep its etcd"
		}
		replicas, _, _ := unstructured.NestedInt64(v.stored[plane.Meta.UID].Object, "spec", "replicas")
		all = max(all, int(replicas))
	}
	if kept < all && 2*kept <= all {
		return fmt.Sprintf("only %d of the control plane's %d machines can be kept, which is too few for etcd's quorum", kept, all)
	}
	return ""
}
