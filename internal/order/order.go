// Package order decides whether a delete takes part of a protected Cluster, or comes too early, as when it takes credentials
// before the machines that need them. It touches no client and no clock.
package order

import (
	"errors"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	// Rule stands in the audit log where a rule's name would. No rule can have it, as it has a capital.
	Rule = "deletionOrder"
	// ReasonAnnotation states why an object is deleted though it is needed. It is not the annotation of a release, which stays
	// on an object, and would then excuse a delete a year later.
	ReasonAnnotation = "topology-guard.io/delete-anyway"
	// InUse refuses the delete of what another object needs.
	InUse policy.Reason = "in-use"
	// IsProtected refuses a delete that would take a protected Cluster or its machines.
	IsProtected policy.Reason = "protected"
	// Restarting puts off a delete that cannot be judged until the API server is back.
	Restarting policy.Reason = "restarting"
	// Requested is the reason of what is only logged.
	Requested policy.Reason = "requested"
	// RefusedEvent is the reason of the Event that a refusal leaves.
	RefusedEvent = "DeletionRefused"
)

// Mode is what happens to a delete that comes too early.
type Mode string

// The modes.
const (
	Off   Mode = "off"
	Audit Mode = "audit"
	Deny  Mode = "deny"
)

// Result is how a delete came out.
type Result string

// The results. The last three hold a delete up.
const (
	Passed     Result = "passed"
	Overridden Result = "overridden"
	Unsure     Result = "unsure"
	Refused    Result = "refused"
	Protected  Result = "protected"
	Postponed  Result = "postponed"
)

// Refuses reports whether the delete is held up.
func (r Result) Refuses() bool { return r == Refused || r == Protected || r == Postponed }

// ErrRestarting marks a read that failed because the API server is restarting or slow, so that the same delete can be judged
// in a moment.
var ErrRestarting = errors.New("the API server is restarting")

// Facts are all that a decision goes by.
type Facts struct {
	Request
	// Doubt is what could not be read, if that leaves it open whether the object is needed.
	Doubt error
	// Needs are the objects that cannot be deleted cleanly without it.
	Needs []*capi.Object
	// Protector is the protected Cluster that the delete would take, or take machines from.
	Protector *capi.Object
	// ByProvider says that the user is the controller of the object, or of one that needs it.
	ByProvider bool
	// IsReplaced says that the delete is half of a replacement.
	IsReplaced bool
}

// Decide is the table in docs/deletion-order.md, row by row.
func Decide(f Facts) Result {
	switch {
	case f.isExempt():
		return Passed
	case f.Protector != nil && f.Object.IsCluster():
		return Protected
	case f.isOverridden():
		return Overridden
	case f.ByProvider:
		return Passed
	case f.Protector != nil:
		return Protected
	case len(f.Needs) > 0 && (f.isHeld() || f.IsReplaced):
		return Passed
	case errors.Is(f.Doubt, ErrRestarting):
		return Postponed
	case f.Doubt != nil:
		return Unsure
	case len(f.Needs) > 0:
		return Refused
	}
	return Passed
}

// isExempt is what the chart's filter passes too.
func (f Facts) isExempt() bool {
	return f.Object.Terminating() || f.Object.IsMoving() || f.ByManager
}

func (f Facts) isOverridden() bool { return f.Reason != "" && !policy.IsPlaceholder(f.Reason) }

// isHeld reports whether a provider keeps the Secret, by a finalizer, for as long as it needs it. An identity's finalizer
// promises no such thing: vSphere's only takes the Secret along.
func (f Facts) isHeld() bool {
	return slices.ContainsFunc(f.Needs, func(need *capi.Object) bool { return need.Keeps(f.Object) })
}
