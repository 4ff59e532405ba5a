package deletes

import (
	"cmp"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
)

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
func rowsFor(c capi.Class) []row {
	// Whatever no earlier row has refused still stays, if it belongs to a protected Cluster.
	anythingElse := row{belongsToProtected, others}
	switch c {
	case capi.ClusterPart:
		return []row{{partOfProtected, everyone}, {partInUse, othersAndCollector}, {aheadOfWorkers, users.Collector}, anythingElse}
	case capi.WorkerGroup:
		return []row{{workersOfProtected, allButManagers}, {workersOfPaused, users.Collector}}
	case capi.ProvidersPool:
		return []row{{belongsToProtected, others | users.Controller}, {heldByOwner, othersAndCollector}}
	case capi.ProvidersMachine:
		return []row{{heldByOwner, othersAndCollector}, anythingElse}
	case capi.ControlPlaneMachine:
		return []row{anythingElse, {lastOfControlPlane, others}}
	case capi.Worker:
		return []row{{belongsToProtected, users.Sweeper}, {cannotBeReplaced, users.Person | users.Tool}}
	case capi.UserWritten:
		return []row{{belongsToProtected, users.Sweeper}}
	case capi.Credential:
		return []row{{credentialsInUse, allButManagers}, {takesSecretAlong, allButManagers}}
	case capi.Key:
		return []row{{keyInUse, othersAndCollector}}
	case capi.Zone:
		return []row{{zoneInUse, others}}
	case capi.Definition:
		return []row{{crdInUse, othersAndCollector}, {crdOfProtected, users.Controller}}
	case capi.Namespace:
		return []row{{namespaceOfProtected, allButManagers}, {namespaceInUse, othersAndCollector}}
	case capi.OtherMember:
		return []row{anythingElse}
	}
	return nil
}

// firstRefusal tries each row that may be about the requester. A refusal outweighs what an earlier row could not read.
func (q *inquiry) firstRefusal() (_ *Refusal, doubt error) {
	for _, r := range rowsFor(q.Object.Class) {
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
	switch q.Object.Class {
	case capi.WorkerGroup, capi.Worker, capi.ControlPlaneMachine:
		return true, nil
	case capi.Namespace:
		return q.holdsCluster()
	}
	return false, nil
}
