// Package cases is the one table that both halves of the policy must satisfy: the Go handlers, which this package's
// test runs in process, and the chart's CEL, which test/integration/admission runs on a real API server.
package cases

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
)

// The users. All may edit.
const (
	Dev     = "dev"
	OnCall  = "oncall" // may release
	Mover   = "mover"  // may delete Clusters
	Root    = "root"   // may do anything
	Manager = plane.Manager
	// Provider is a controller that no value names.
	Provider = "system:serviceaccount:acme-system:acme-manager"
	// Flux and Capsule are cluster-admins. Argo may patch and delete in every API group, and Job in Cluster API's and the providers'.
	Flux    = "system:serviceaccount:flux-system:kustomize-controller"
	Capsule = "system:serviceaccount:capsule-system:capsule"
	Argo    = "system:serviceaccount:argocd:argocd-server"
	Job     = "system:serviceaccount:ops:cleanup"
	// AlmightyProvider, Rancher and Turtles are cluster-admins that the default of controllers names. Reader may read in every API group.
	AlmightyProvider = "system:serviceaccount:capo-system:capo-manager"
	Rancher          = "system:serviceaccount:cattle-system:rancher"
	Turtles          = "system:serviceaccount:cattle-turtles-system:rancher-turtles-manager"
	Reader           = "system:serviceaccount:reader-system:manager"
)

// Admins are the ServiceAccounts that may do anything.
var Admins = []string{Flux, Capsule, AlmightyProvider, Rancher, Turtles}

// Case is one update under a default rule.
type Case struct {
	Name string
	// Old and New are words for Metadata. Old may also have "terminating".
	Old, New string
	User     string
	// Verdict is "decision reason", or empty if the update passes.
	Verdict string
}

// Table is the cases of one rule.
type Table struct {
	// Rule and Ours, the finalizer that the cases are about, are empty for the topology rule of the object's kind.
	Rule, Ours string
	Cases      []Case
}

var (
	// Defaults hold under the default values.
	Defaults = []Table{
		{Cases: topology}, {"cluster-api", VM, stack}, {"cluster-api", ProvidersVM, tools},
		{"cluster-api", KamajisPlane, namedByFacts}, {"cluster-api", AddOns, addOns},
	}
	// Injecting holds when the topology rules inject.
	Injecting = Table{Cases: injecting}
)

// topology is in the order of the table in docs/decisions.md.
var topology = []Case{
	{"a placeholder is no reason", "owned ours terminating", "owned reason=REASON", OnCall, "denied placeholder"},
	{"nor is it on a live object", "owned ours", "owned reason=_NEW-REASON", Root, "denied placeholder"},
	{"a stated reason releases", "owned ours terminating", "owned reason=why", OnCall, "released stated-reason"},
	{"a changed reason releases", "owned ours terminating reason=old", "owned reason=why", OnCall, "released stated-reason"},
	{"a reason releases a live object", "owned ours", "owned reason=why", OnCall, "released stated-reason"},
	{"a reason permits an escape", "owned ours", "ours reason=why", OnCall, "released stated-reason"},
	{"an administrator may state a reason", "owned ours", "reason=why", Root, "released stated-reason"},
	{"a reason without the right is denied", "owned ours", "owned reason=why", Dev, "denied release-forbidden"},
	{"a releaser finishes a deletion", "owned ours terminating", "owned", Manager, "released releaser"},
	{"a releaser may escape", "owned ours", "ours", Manager, "released releaser"},
	{"an aborted move does not block a releaser", "owned ours moving terminating", "owned moving", Manager, "released releaser"},
	{"a move releases", "owned ours moving terminating", "owned moving", Mover, "released handover"},
	{"a move that strips before it deletes releases", "owned ours moving", "owned moving", Mover, "released handover"},
	{"a move without the right is denied", "owned ours moving", "owned moving", Dev, "denied handover-forbidden"},
	{"Cluster API 1.15 retires it", "owned ours", "owned", Manager, "released releaser"},
	{"Cluster API 1.14 overwrites it", "owned ours", "owned other", Manager, "restored releaser-drop"},
	{"an escape is denied", "owned ours", "ours", Dev, "denied escape"},
	{"an escape with a strip is denied", "owned ours", "", Dev, "denied escape"},
	{"a forced delete is denied, even to an administrator", "owned ours terminating", "owned", Root, "denied terminating"},
	{"a lingering reason disarms nothing", "owned ours terminating reason=why", "owned reason=why", OnCall, "denied terminating"},
	{"a blank reason is none", "owned ours terminating", "owned reason=__", OnCall, "denied terminating"},
	{"a strip is restored", "owned ours", "owned", Dev, "restored drop"},
	{"marking in the same request is no move", "owned ours", "owned moving", Mover, "restored drop"},
	{"coming into scope adds nothing", "", "owned", Dev, ""},
	{"an ordinary update passes", "owned ours", "owned ours", Dev, ""},
	{"a finalizer out of scope is not protected", "ours", "", Dev, ""},
	{"leaving scope with nothing protected passes", "owned", "", Dev, ""},
	{"another finalizer may go", "owned ours other", "owned ours", Dev, ""},
	{"a reason alone is no release", "owned ours", "owned ours reason=why", Dev, ""},
}

var injecting = []Case{
	{"a releaser finishes a deletion", "owned ours terminating", "owned", Manager, "released releaser"},
	{"a releaser may escape", "owned ours", "ours", Manager, "released releaser"},
	{"a releaser's strip is restored", "owned ours", "owned", Manager, "restored releaser-drop"},
	{"coming into scope is injected", "", "owned", Dev, "injected missing"},
	{"a terminating object is not injected", "owned terminating", "owned", Dev, ""},
	{"a moving object is not injected", "owned moving", "owned moving", Dev, ""},
}

var stack = []Case{
	{"a stated reason releases", "ours terminating", "reason=why", OnCall, "released stated-reason"},
	{"a reason without the right is denied", "ours", "reason=why", Dev, "denied release-forbidden"},
	{"any controller finishes a deletion", "ours terminating", "", Provider, "released releaser"},
	{"any controller removes from a live object", "ours", "", Provider, "released releaser"},
	{"a controller renames its finalizer", "ours", "other", Provider, "released releaser"},
	{"Cluster API 1.14 overwrites it", "ours", "topology", Manager, "restored releaser-drop"},
	{"an add-on with every right removes its own", "ours terminating", "", Flux, "released releaser"},
	{"a move releases", "ours moving terminating", "moving", Mover, "released handover"},
	{"a move that strips before it deletes releases", "ours moving", "moving", Mover, "released handover"},
	{"a move without the right is denied", "ours moving", "moving", Dev, "denied handover-forbidden"},
	{"a forced delete is denied", "ours terminating", "", Root, "denied terminating"},
	{"a strip is restored", "ours", "", Dev, "restored drop"},
	{"an ordinary update passes", "ours", "ours", Dev, ""},
	{"a finalizer may be added", "ours", "ours other", Dev, ""},
	{"orphan is the garbage collector's", "ours gc=orphan", "ours", Dev, ""},
	{"so is foregroundDeletion", "ours gc=foregroundDeletion terminating", "ours", Dev, ""},
}

var tools = []Case{
	{"Flux's strip is restored", "ours", "", Flux, "restored drop"},
	{"Flux's forced delete is denied", "ours terminating", "", Flux, "denied terminating"},
	{"so is that of Argo CD's UI", "ours terminating", "", Argo, "denied terminating"},
	{"so is that of a job with rights on Cluster API alone", "ours terminating", "", Job, "denied terminating"},
	{"so is Capsule's, though its namespace starts as a provider's does", "ours terminating", "", Capsule, "denied terminating"},
	{"a tool may state a reason", "ours terminating", "reason=why", Flux, "released stated-reason"},
	{"a tool needs the right for that", "ours terminating", "reason=why", Argo, "denied release-forbidden"},
	{"a tool may run a move", "ours moving terminating", "moving", Flux, "released handover"},
	{"an unknown provider finishes a deletion", "ours terminating", "", Provider, "released releaser"},
	{"an aborted move does not block it", "ours moving terminating", "moving", Provider, "released releaser"},
	{"reading every group makes no tool", "ours terminating", "", Reader, "released releaser"},
	{"a provider may have every right", "ours terminating", "", AlmightyProvider, "released releaser"},
}

var namedByFacts = []Case{
	{"Flux may not strip Kamaji's finalizer", "ours terminating", "", Flux, "denied terminating"},
	{"its controller may", "ours terminating", "", Provider, "released releaser"},
}

var addOns = []Case{
	{"Turtles takes an add-on's finalizer off a live object", "ours", "", Turtles, "released releaser"},
	{"so may a tool", "ours", "", Flux, "released releaser"},
	{"a person may not", "ours", "", Dev, "restored drop"},
}

// Finalizers that no rule names. ProvidersVM is named as a provider's is, and KamajisPlane is a provider's by its facts.
const (
	VM           = "acme.test/vm"
	ProvidersVM  = "acmemachine.infrastructure.cluster.x-k8s.io"
	KamajisPlane = "ecr.kamaji.clastix.io/finalizer"
	AddOns       = "fleet.addons.cluster.x-k8s.io"
)

// IsTool reports whether the audit record must say that a tool removed the finalizer.
func (c Case) IsTool(finalizer string) bool {
	return slices.Contains([]string{Flux, Capsule, Argo, Job}, c.User) && (finalizer == ProvidersVM || finalizer == KamajisPlane)
}

// Unnamed returns the finalizer that a case of a topology rule loses with its own rule's leave. It is left to the rule cluster-api.
func Unnamed(c Case, ours string) (finalizer string, lost bool) {
	for _, finalizer := range Metadata(c.Old, ours).Finalizers {
		if c.Verdict == "" && slices.Contains(topology, c) && !slices.Contains(Metadata(c.New, ours).Finalizers, finalizer) {
			return finalizer, true
		}
	}
	return "", false
}

// Want returns the verdict in a mode. Both are empty if the update passes.
func (c Case) Want(mode policy.Mode) (policy.Decision, policy.Reason) {
	decision, reason, _ := strings.Cut(c.Verdict, " ")
	if mode == policy.ModeDeny && reason == "drop" {
		decision = "denied"
	}
	return policy.Decision(decision), policy.Reason(reason)
}

// Note is the reason that the audit record must carry.
func (c Case) Note() string {
	if c.Verdict == "" || !strings.Contains(c.New, "reason=") || strings.Contains(c.Old, "reason=why") {
		return ""
	}
	return strings.TrimSpace(Metadata(c.New, "").Annotations[policy.ReleaseAnnotation])
}

// Terminating reports whether the old object is being deleted.
func (c Case) Terminating() bool { return strings.Contains(c.Old, "terminating") }

// Metadata reads the words owned, ours (the finalizer), other (one that no rule names), topology (a MachineSet's),
// gc=FINALIZER, moving, and reason=TEXT with _ for a space. Two more finalizers surround ours, to
// show its position and to keep a terminating object there.
func Metadata(words, ours string) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Labels: map[string]string{"a": "b"}, Annotations: map[string]string{"a": "b"}, Finalizers: []string{"test.io/a", "test.io/z"},
	}
	for word := range strings.FieldsSeq(words) {
		switch reason, stated := strings.CutPrefix(word, "reason="); {
		case stated:
			m.Annotations[policy.ReleaseAnnotation] = strings.ReplaceAll(reason, "_", " ")
		case word == "owned":
			m.Labels[plane.OwnedLabel] = ""
		case word == "moving":
			m.Annotations[plane.MoveAnnotation] = ""
		case word == "ours":
			m.Finalizers = slices.Insert(m.Finalizers, 1, ours)
		case strings.HasPrefix(word, "gc="):
			m.Finalizers = append(m.Finalizers, strings.TrimPrefix(word, "gc="))
		case word == "topology":
			m.Finalizers = append(m.Finalizers, plane.MachineSetFinalizer)
		case word == "other":
			m.Finalizers = append(m.Finalizers, "test.io/other")
		}
	}
	return m
}
