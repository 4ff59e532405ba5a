package deletes

import (
	"cmp"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
)

// class says which rows of the table are about an object.
type class int

const (
	// unrelated is an object that nothing here is about, such as a ConfigMap.
	unrelated class = iota
	// clusterPart may be the control plane or the provider's cluster that a Cluster refers to, such as an AWSCluster.
	clusterPart
	// workerGroup is a MachineDeployment or a MachinePool.
	workerGroup
	// providersPool is a provider's half of a MachinePool, such as an AWSMachinePool.
	providersPool
	// providersMachine stands for a machine, such as an AWSMachine or a VSphereVM.
	providersMachine
	controlPlaneMachine
	// worker is a worker's Machine that a controller will replace.
	worker
	// credential is an identity, or a Secret that is no key.
	credential
	// key is one of a workload cluster's keys, such as the Secret prod-ca.
	key
	// zone is a vSphere deployment zone or failure domain.
	zone
	// userWritten is a template or a health check that no ClusterClass has generated.
	userWritten
	// other is anything else of Cluster API or a provider, such as a MachineSet or a bootstrap config.
	other
	crd
	namespace
)

func classOf(o *capi.Object) class {
	switch {
	case o.Is(capi.CRDType):
		return crd
	case o.Is(capi.NamespaceType):
		return namespace
	case o.IsKey():
		return key
	case capi.IsCredential(o.Kind):
		return credential
	case !o.BelongsToClusterAPI():
		return unrelated
	case capi.IsNeeded(o.Kind):
		return zone
	case o.IsUserWritten():
		return userWritten
	case o.IsWorkerGroup():
		return workerGroup
	case o.IsControlPlaneMachine():
		return controlPlaneMachine
	case o.IsReplaceableMachine():
		return worker
	case o.DoesMachinesWork() && capi.IsPool(o.Kind):
		return providersPool
	case o.DoesMachinesWork():
		return providersMachine
	case o.MayBeClusterPart():
		return clusterPart
	}
	return other
}

// row is one reason to refuse a delete.
type row struct {
	// check returns nil if the reason does not hold. It may return a refusal and an error, if what it did read was enough.
	check     func(*inquiry) (*Refusal, error)
	refusedTo users.Role
}

const (
	// others are those who delete in no order, and clean nothing up.
	others             = users.Person | users.Tool | users.Sweeper
	othersAndCollector = others | users.Collector
	allButManagers     = othersAndCollector | users.Controller
	everyone           = allButManagers | users.Manager
)

// rowsFor is the table. The chart's _deletes.tpl must send each delete that a row could refuse.
func rowsFor(c class) []row {
	// Whatever no earlier row has refused still stays, if it belongs to a protected Cluster.
	anythingElse := row{belongsToProtected, others}
	switch c {
	case clusterPart:
		return []row{{partOfProtected, everyone}, {partInUse, othersAndCollector}, anythingElse}
	case workerGroup:
		return []row{{workersOfProtected, allButManagers}, {workersOfPaused, users.Collector}}
	case providersPool:
		return []row{{belongsToProtected, others | users.Controller}, {heldByOwner, othersAndCollector}}
	case providersMachine:
		return []row{{heldByOwner, othersAndCollector}, anythingElse}
	case controlPlaneMachine:
		return []row{anythingElse, {lastOfControlPlane, others}}
	case worker:
		return []row{{belongsToProtected, users.Sweeper}, {cannotBeReplaced, users.Person | users.Tool}}
	case userWritten:
		return []row{{belongsToProtected, users.Sweeper}}
	case credential:
		return []row{{credentialsInUse, allButManagers}, {takesSecretAlong, allButManagers}}
	case key:
		return []row{{keyInUse, othersAndCollector}}
	case zone:
		return []row{{zoneInUse, others}}
	case crd:
		return []row{{crdInUse, othersAndCollector}, {crdOfProtected, users.Controller}}
	case namespace:
		return []row{{namespaceOfProtected, allButManagers}, {namespaceInUse, othersAndCollector}}
	case other:
		return []row{anythingElse}
	}
	return nil
}

// firstRefusal tries each row that may be about the requester. A refusal outweighs what an earlier row could not read.
func (q *inquiry) firstRefusal() (_ *Refusal, doubt error) {
	for _, r := range rowsFor(classOf(q.Object)) {
		if !q.Role.Overlaps(r.refusedTo) {
			continue
		}
		refusal, unread := r.check(q)
		if refusal == nil && unread == nil {
			continue
		}
		applies, err := q.isAmong(r.refusedTo)
		switch {
		case err != nil:
			doubt = cmp.Or(doubt, err)
		case applies && refusal != nil:
			return refusal, nil
		case applies:
			doubt = cmp.Or(doubt, unread)
		}
	}
	return nil, doubt
}

// isLogged reports whether a delete that passes takes machines with it, so that somebody may later ask who made it.
func (q *inquiry) isLogged() (bool, error) {
	switch classOf(q.Object) {
	case workerGroup, worker, controlPlaneMachine:
		return true, nil
	case namespace:
		return q.holdsCluster()
	}
	return false, nil
}
