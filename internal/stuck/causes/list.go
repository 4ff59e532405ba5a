package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
)

// Reason is a fixed word for a cause.
type Reason string

// The reasons that a blocker can have. List says what each means.
const (
	NamespaceGone      Reason = "namespace-gone"
	MoveUnfinished     Reason = "move-unfinished"
	SelfHosted         Reason = "self-hosted"
	ClusterPaused      Reason = "cluster-paused"
	Paused             Reason = "paused"
	Protected          Reason = "protected"
	APIUnavailable     Reason = "api-unavailable"
	WaitsForMachines   Reason = "waits-for-machines"
	ClusterGone        Reason = "cluster-gone"
	OwnerGone          Reason = "owner-gone"
	GuardRefuses       Reason = "guard-refuses"
	ControllerNotReady Reason = "controller-not-ready"
	InUse              Reason = "in-use"
	LabelMissing       Reason = "label-missing"
	NoOwner            Reason = "no-owner"
	TopologyOff        Reason = "topology-off"
	CredentialsGone    Reason = "credentials-gone"
	CredentialsRefused Reason = "credentials-refused"
	ReferenceMissing   Reason = "reference-missing"
	Drain              Reason = "drain"
	Volumes            Reason = "volumes"
	Hook               Reason = "hook"
	NotKnown           Reason = "not-read"
	WebhookRefuses     Reason = "webhook-refuses"
	LiveMember         Reason = "live-member"
	ControllerFailing  Reason = "controller-failing"
	ControllerAbsent   Reason = "controller-absent"
	LiveChild          Reason = "live-child"
	OtherFinalizer     Reason = "other-finalizer"
	NamespaceContent   Reason = "namespace-content"
	Kubernetes         Reason = "kubernetes"
	ControllerSilent   Reason = "controller-silent"
	InProgress         Reason = "in-progress"
)

// Definition is one cause.
type Definition struct {
	Reason Reason
	// check returns nil if the cause does not apply.
	check  func(evidence.Blocker) *Cause
	traits trait
	// Meaning is its cell in docs/stuck-deletions.md.
	Meaning string
}

// trait is a set of things that are true of a cause.
type trait int

const (
	// hasWayOut says that the blocker can be freed without orphaning anything, so that it is never given up on.
	hasWayOut trait = 1 << iota
	// setsOwnRisk says that its remedies start no deletion, or state for themselves what they destroy.
	setsOwnRisk
	// ofController says that it applies only while the blocker has a finalizer of its kind's own controller.
	ofController
	// ofCluster says that it is the same for all of a Cluster's blockers, and so is worked out once.
	ofCluster
	// foreseeable says that it can be told before the delete.
	foreseeable
)

func (def Definition) is(t trait) bool { return def.traits&t != 0 }

// HasWayOut reports whether release --blockers always leaves a blocker that has this cause.
func (def Definition) HasWayOut() bool { return def.is(hasWayOut) }

// List has every cause, ahead of those that may follow from it. A blocker gets the first that applies, and an answer gives its
// blockers in the same order.
var List = []Definition{
	{NamespaceGone, namespaceGone, hasWayOut, "Is in a namespace that was forced out through `/finalize`"},
	{MoveUnfinished, moveUnfinished, hasWayOut | setsOwnRisk | ofCluster, "Was left halfway by `clusterctl move`. **Do not unpause.**"},
	{SelfHosted, selfHosted, hasWayOut | setsOwnRisk, "Belongs to a deleted Cluster whose machines are this cluster's own Nodes"},
	{ClusterPaused, clusterPaused, hasWayOut | setsOwnRisk | ofCluster,
		"Belongs to a paused Cluster, which may have been [deleted by mistake](deleted-by-mistake.md)"},
	{Paused, paused, hasWayOut | setsOwnRisk, "Is paused by an annotation"},
	{Protected, protected, hasWayOut | setsOwnRisk, "Waits for the delete of a protected Cluster, or is a namespace that holds one"},
	{APIUnavailable, apiUnavailable, hasWayOut, "Is a namespace that waits for a dead APIService"},
	{WaitsForMachines, waitsForMachines, hasWayOut | setsOwnRisk, "Waits for machines that nobody has deleted"},
	{ClusterGone, clusterGone, ofController, "Has lost its Cluster. **First check that the Cluster has not moved.**"},
	{OwnerGone, ownerGone, 0, "Has lost its Machine, or another owner"},
	{GuardRefuses, guardRefuses, hasWayOut | setsOwnRisk, "Has a controller that must be added to `releasers` or `controllers`"},
	{ControllerNotReady, controllerNotReady, ofController | foreseeable, "Has a controller with no ready replica"},
	{InUse, inUse, hasWayOut | setsOwnRisk, "Is credentials in use, or waits for a [delete that is refused](deletion-order.md)"},
	{LabelMissing, labelMissing, hasWayOut | setsOwnRisk, "Has lost the label that its topology controller goes by, up to Cluster API 1.14"},
	{NoOwner, noOwner, hasWayOut | setsOwnRisk, "Has lost the owner that its topology controller goes by, up to 1.14"},
	{TopologyOff, topologyOff, ofController, "Has a topology finalizer while that feature gate is off, up to 1.14"},
	{CredentialsGone, credentialsGone, ofController | foreseeable, "Needs an identity or a Secret that does not exist"},
	{CredentialsRefused, credentialsRefused, ofController | foreseeable, "Has credentials that its cloud does not accept"},
	{ReferenceMissing, referenceMissing, ofController | foreseeable, "Misses its provider's cluster, a zone, a template or another object"},
	{Drain, drain, hasWayOut, "Waits for pods to leave its node"},
	{Volumes, volumes, hasWayOut, "Waits for volumes to leave its node"},
	{Hook, hook, hasWayOut, "Waits for a deletion hook or a Runtime Extension. A control plane keeps its hook while a member is unhealthy."},
	{NotKnown, notKnown, hasWayOut | ofController, "May wait for a kind that could not be read"},
	{WebhookRefuses, webhookRefuses, 0, "Cannot lose its finalizer, as someone's webhook or policy refuses that"},
	{LiveMember, liveMember, hasWayOut | setsOwnRisk | ofController,
		"Is held in the cloud by an object of its Cluster that nobody will delete"},
	{ControllerFailing, controllerFailing, ofController, "Has an error, on itself or on a neighbour, or makes its controller panic"},
	{ControllerAbsent, controllerAbsent, ofController, "Has no controller installed"},
	{LiveChild, liveChild, hasWayOut | setsOwnRisk | ofController, "Waits for a child that nobody has deleted"},
	{OtherFinalizer, otherFinalizer, setsOwnRisk, "Has a finalizer that neither Cluster API nor a provider claims"},
	{NamespaceContent, namespaceContent, hasWayOut, "Is a namespace that Kubernetes cannot empty"},
	{Kubernetes, kubernetes, hasWayOut, "Waits for the garbage collector, a grace period, or a finalizer of Kubernetes"},
	{ControllerSilent, controllerSilent, 0, "Has had no error and no progress for ten minutes"},
	{InProgress, inProgress, 0, "Is under way"},
}

// Compare orders reasons as List does.
func (r Reason) Compare(other Reason) int {
	place := func(r Reason) int {
		return slices.IndexFunc(List, func(def Definition) bool { return def.Reason == r })
	}
	return place(r) - place(other)
}

// IsControllerDown reports whether the cause is that no controller runs.
func (r Reason) IsControllerDown() bool { return r == ControllerNotReady || r == ControllerAbsent }

// RestsOnAbsence reports whether the cause ends once something is there again.
func (r Reason) RestsOnAbsence() bool {
	return r == CredentialsGone || r == ClusterGone || r == OwnerGone || r.IsControllerDown()
}
