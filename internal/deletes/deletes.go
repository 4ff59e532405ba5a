// Package deletes decides whether a delete would take part of a protected Cluster, or comes too early, as when it takes credentials
// before the machines that need them. It touches no client and no clock.
package deletes

import (
	"cmp"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Rule stands in the audit log where a rule's name would. No rule can have it, as it has a capital.
const Rule = "deletionOrder"

// The reasons in the audit log.
const (
	// InUse refuses the delete of what another object needs.
	InUse policy.Reason = "in-use"
	// IsProtected refuses a delete that would take a protected Cluster or a part of one.
	IsProtected policy.Reason = "protected"
	// Unchecked marks a delete that could not be judged, whether it was then refused or let through.
	Unchecked policy.Reason = "unchecked"
	// Requested is the reason of what is only logged.
	Requested policy.Reason = "requested"
)

// Mode is what happens to a delete that is refused.
type Mode string

// The modes.
const (
	Off   Mode = "off"
	Audit Mode = "audit"
	Deny  Mode = "deny"
)

// Result is how a delete came out.
type Result string

// The results.
const (
	Passed Result = "passed"
	// Moved is a delete by clusterctl move.
	Moved      Result = "moved"
	Overridden Result = "overridden"
	// Unsure says that a read failed, and that nothing else refuses the delete. The webhook that was called decides what follows.
	Unsure    Result = "unsure"
	Refused   Result = "refused"
	Protected Result = "protected"
)

// Request is a delete.
type Request struct {
	Object *capi.Object
	// Reason is what the object's capi.AnywayAnnotation states.
	Reason string
	User   string
	// Role may be users.ToolOrController. The World is then asked, but only if the answer depends on it.
	Role users.Role
	// Protection selects the protected Clusters.
	Protection labels.Selector
}

// Verdict is the answer to a Request.
type Verdict struct {
	Result Result
	// Refusal is set if the Result is Refused or Protected.
	Refusal *Refusal
	// Doubt is set if the Result is Unsure.
	Doubt error
	// IsLogged says that a delete which has Passed takes a Cluster or machines, and so belongs in the audit log.
	IsLogged bool
}

// Refusal says why an object must stay. It has a Protector, or NeededBy, or both.
type Refusal struct {
	// Protector is the protected Cluster that the delete would harm.
	Protector *capi.Object
	// NeededBy are the objects that cannot do without it.
	NeededBy []*capi.Object

	advice advice
}

func (r *Refusal) verdict() Verdict {
	if r.Protector != nil {
		return Verdict{Result: Protected, Refusal: r}
	}
	return Verdict{Result: Refused, Refusal: r}
}

// Judge applies the tables in docs/deletion-order.md. It reads no more than the answer needs.
func Judge(req Request, w World) Verdict {
	q := newInquiry(req, w)
	verdict := q.judge()
	if verdict.Refusal == nil {
		return verdict
	}
	if marked := q.markedSince(); marked != nil {
		q.Object = marked
		return q.judge()
	}
	return verdict
}

func (q *inquiry) judge() Verdict {
	switch {
	case q.Object.Terminating():
		return Verdict{Result: Passed}
	case q.Object.IsCluster():
		return JudgeCluster(q.Request)
	case capi.IsReason(q.Reason):
		return Verdict{Result: Overridden}
	}

	isMoving, err := q.isMoving()
	if err != nil {
		return Verdict{Result: Unsure, Doubt: err}
	}
	if isMoving {
		return Verdict{Result: Moved}
	}

	refusal, err := q.firstRefusal()
	if refusal != nil {
		return refusal.verdict()
	}
	isLogged, logErr := q.isLogged()
	if doubt := cmp.Or(err, logErr); doubt != nil {
		return Verdict{Result: Unsure, Doubt: doubt}
	}
	return Verdict{Result: Passed, IsLogged: isLogged}
}

// JudgeCluster reads nothing. No role and no reason lets a protected Cluster go, but clusterctl move does: it pauses the Cluster
// first, so its delete destroys nothing.
func JudgeCluster(req Request) Verdict {
	cluster := req.Object
	switch {
	case cluster.Has(capi.MoveAnnotation) && cluster.Paused:
		return Verdict{Result: Moved}
	case req.protects(cluster):
		return protectedBy(cluster).verdict()
	case capi.IsReason(req.Reason):
		return Verdict{Result: Overridden}
	}
	return Verdict{Result: Passed, IsLogged: true}
}

func (req Request) protects(cluster *capi.Object) bool {
	return !cluster.Terminating() && req.Protection.Matches(labels.Set(cluster.Meta.Labels))
}
