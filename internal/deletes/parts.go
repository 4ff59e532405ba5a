package deletes

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
)

// This file has the rows on what a Cluster is made of.

// protectedBy returns nil if the Cluster is nil.
func protectedBy(cluster *capi.Object) *Refusal {
	if cluster == nil {
		return nil
	}
	return &Refusal{Protector: cluster, advice: adviseOnProtection}
}

// neededBy returns nil if all the objects are nil.
func neededBy(a advice, objects ...*capi.Object) *Refusal {
	objects = slices.DeleteFunc(objects, func(o *capi.Object) bool { return o == nil })
	if len(objects) == 0 {
		return nil
	}
	return &Refusal{NeededBy: objects, advice: a}
}

// isSpent reports whether only the garbage collector still holds the object. That waits for the object's children, so no refusal
// of a child may wait for it in turn.
func isSpent(o *capi.Object) bool { return o.Terminating() && len(o.Finalizers()) == 0 }

func isNotSpent(o *capi.Object) bool { return !isSpent(o) }

// isHalted reports whether a pause keeps the Cluster as it is, deleted or not.
func isHalted(cluster *capi.Object) bool { return cluster.Paused && !isSpent(cluster) }

// mayStay reports whether the Cluster is live, or can still be saved.
func mayStay(cluster *capi.Object) bool { return !cluster.Terminating() || isHalted(cluster) }

func refersTo(cluster, o *capi.Object) bool {
	infrastructure, controlPlane := cluster.Parts()
	return o.Reference() == infrastructure || o.Reference() == controlPlane
}

// belongsToProtected keeps whatever belongs to a protected Cluster. The sweeper is also kept from what names no Cluster, such as
// the templates of a ClusterClass, since a Cluster whose namespace is going can only be saved by moving it with all that it uses.
func belongsToProtected(q *inquiry) (*Refusal, error) {
	if q.Role.Overlaps(users.Sweeper) && q.Object.Namespaced && q.Object.Cluster == "" {
		cluster, err := q.protectedIn(q.Object.Meta.Namespace)
		return protectedBy(cluster), err
	}
	cluster, err := q.clusterOf(q.protects, q.Object)
	return protectedBy(cluster), err
}

func partOfProtected(q *inquiry) (*Refusal, error) {
	isProtectedWhole := func(cluster *capi.Object) bool { return q.protects(cluster) && refersTo(cluster, q.Object) }
	cluster, err := q.clusterOf(isProtectedWhole, q.Object)
	return protectedBy(cluster), err
}

// partInUse keeps the order in which Cluster API takes a cluster down: the machines, the control plane, the provider's cluster.
// One object may be both parts.
func partInUse(q *inquiry) (*Refusal, error) {
	o := q.Object
	cluster, err := q.clusterOf(func(cluster *capi.Object) bool { return refersTo(cluster, o) }, o)
	if cluster == nil {
		return nil, err
	}
	infrastructure, controlPlane := cluster.Parts()
	isInfrastructure, isControlPlane := o.Reference() == infrastructure, o.Reference() == controlPlane

	var awaited []schema.GroupResource
	if isInfrastructure {
		awaited = []schema.GroupResource{capi.Machines, capi.MachinePools}
	} else if o.Managed && !mayStay(cluster) {
		awaited = []schema.GroupResource{capi.MachinePools}
	}
	for _, resource := range awaited {
		machines, err := where(q.membersOf(cluster, resource, nil), isNotSpent)
		if len(machines) > 0 || err != nil {
			return neededBy(adviseOnOrder, machines...), err
		}
	}

	if isControlPlane && mayStay(cluster) {
		return neededBy(adviseOnControlPlane, cluster), nil
	}
	if isControlPlane || controlPlane.Name == "" {
		return nil, nil
	}
	found, err := q.find(controlPlane)
	if found == nil || isSpent(found) {
		return nil, err
	}
	return neededBy(adviseOnOrder, found), nil
}

// aheadOfWorkers keeps Cluster API's order in a foreground delete. The collector would take the control plane's Machines and the keys
// at once, where otherwise the delete can be taken back for as long as a worker is left.
func aheadOfWorkers(q *inquiry) (*Refusal, error) {
	isItsCluster := func(cluster *capi.Object) bool {
		_, controlPlane := cluster.Parts()
		return controlPlane == q.Object.Reference() && isNotSpent(cluster)
	}
	cluster, err := q.clusterOf(isItsCluster, q.Object)
	if cluster == nil {
		return nil, err
	}
	worker, err := first(q.membersOf(cluster, capi.Machines, workerMachines), isNotSpent)
	return neededBy(adviseOnOrder, worker), err
}

// membersOf lists a Cluster's objects of one resource. The selector, if there is one, narrows that.
func (q *inquiry) membersOf(cluster *capi.Object, resource schema.GroupResource, also labels.Requirements) Objects {
	return q.List(resource, cluster.Meta.Namespace, Members(cluster.Meta.Name).Add(also...))
}

// Members selects the objects of a Cluster.
func Members(cluster string) labels.Selector {
	return labels.SelectorFromSet(labels.Set{capi.ClusterNameLabel: cluster})
}

func workersOfProtected(q *inquiry) (*Refusal, error) {
	if q.Object.IsScaledToZero {
		return nil, nil
	}
	cluster, err := q.clusterOf(q.protects, q.Object)
	if cluster == nil {
		return nil, err
	}
	return &Refusal{Protector: cluster, advice: adviseOnWorkers}, nil
}

// workersOfPaused makes a pause hold in a foreground delete, in which the collector takes the workers without asking Cluster API.
func workersOfPaused(q *inquiry) (*Refusal, error) {
	if q.Object.IsScaledToZero {
		return nil, nil
	}
	cluster, err := q.clusterOf(isHalted, q.Object)
	return neededBy(adviseOnPause, cluster), err
}

// cannotBeReplaced keeps a protected Cluster's worker once its namespace is being deleted, as nothing can be created there.
func cannotBeReplaced(q *inquiry) (*Refusal, error) {
	isGoing, err := q.IsGoing(q.Object.Meta.Namespace)
	if !isGoing {
		return nil, err
	}
	return belongsToProtected(q)
}

// heldByOwner leaves a provider's machine to the controller of its owner, which drains the node and sees to etcd first.
func heldByOwner(q *inquiry) (*Refusal, error) {
	owners, err := q.ownersOf(q.Object)
	isFinished := func(owner *capi.Object) bool { return len(owner.Owned) == 0 }
	return neededBy(adviseOnMachine, slices.DeleteFunc(owners, isFinished)...), err
}

// These select the Machines of any Cluster.
var (
	controlPlaneMachines, _ = labels.ParseToRequirements(capi.ControlPlaneLabel)
	workerMachines, _       = labels.ParseToRequirements("!" + capi.ControlPlaneLabel)
)

func lastOfControlPlane(q *inquiry) (*Refusal, error) {
	cluster, err := q.clusterOf(mayStay, q.Object)
	if cluster == nil {
		return nil, err
	}
	isPeer := func(m *capi.Object) bool { return !m.Terminating() && m.Meta.UID != q.Object.Meta.UID }
	peer, err := first(q.membersOf(cluster, capi.Machines, controlPlaneMachines), isPeer)
	if peer != nil || err != nil {
		return nil, err
	}
	if _, reference := cluster.Parts(); reference.Name != "" {
		controlPlane, err := q.find(reference)
		isGivenUp := controlPlane == nil || controlPlane.Terminating()
		if isGivenUp {
			return nil, err
		}
	}
	return neededBy(adviseOnControlPlane, cluster), nil
}

// keyInUse keeps what nothing makes again, and no new machine boots without.
func keyInUse(q *inquiry) (*Refusal, error) {
	cluster, err := q.clusterOf(mayStay, q.Object)
	refusal := neededBy(adviseOnKey, cluster)
	if refusal != nil && q.protects(cluster) {
		refusal.Protector = cluster
	}
	return refusal, err
}
