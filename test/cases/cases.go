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
)

// Case is one update under a default rule.
type Case struct {
	Name string
	// Old and New are words for Metadata. Old may also have "terminating".
	Old, New string
	User     string
	// Verdict is "decision reason", or empty if the update passes.
	Verdict string
}

// All are in the order of the table in docs/decisions.md.
var All = []Case{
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
	{"a releaser's accident is restored", "owned ours", "owned", Manager, "restored releaser-drop"},
	{"an escape is denied", "owned ours", "ours", Dev, "denied escape"},
	{"an escape with a strip is denied", "owned ours", "", Dev, "denied escape"},
	{"a forced delete is denied, even to an administrator", "owned ours terminating", "owned", Root, "denied terminating"},
	{"a lingering reason disarms nothing", "owned ours terminating reason=why", "owned reason=why", OnCall, "denied terminating"},
	{"a blank reason is none", "owned ours terminating", "owned reason=__", OnCall, "denied terminating"},
	{"a strip is restored", "owned ours", "owned", Dev, "restored drop"},
	{"marking in the same request is no move", "owned ours", "owned moving", Mover, "restored drop"},
	{"coming into scope is injected", "", "owned", Dev, "injected missing"},
	{"an ordinary update passes", "owned ours", "owned ours", Dev, ""},
	{"a terminating object is not injected", "owned terminating", "owned", Dev, ""},
	{"a moving object is not injected", "owned moving", "owned moving", Dev, ""},
	{"a finalizer out of scope is not protected", "ours", "", Dev, ""},
	{"leaving scope with nothing protected passes", "owned", "", Dev, ""},
	{"another finalizer may go", "owned ours other", "owned ours", Dev, ""},
	{"a reason alone is no release", "owned ours", "owned ours reason=why", Dev, ""},
}

// Stack are under the rule cluster-api. Their "ours" is VM, which no other rule names.
var Stack = []Case{
	{"a stated reason releases", "ours terminating", "reason=why", OnCall, "released stated-reason"},
	{"a reason without the right is denied", "ours", "reason=why", Dev, "denied release-forbidden"},
	{"any controller finishes a deletion", "ours terminating", "", Provider, "released releaser"},
	{"any controller removes from a live object", "ours", "", Provider, "released releaser"},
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

// VM is a provider's finalizer.
const VM = "acme.test/vm"

// Unnamed returns the finalizer that a case of All loses with its own rule's leave. It is left to the rule cluster-api.
func Unnamed(c Case, ours string) (finalizer string, lost bool) {
	for _, finalizer := range Metadata(c.Old, ours).Finalizers {
		if c.Verdict == "" && slices.Contains(All, c) && !slices.Contains(Metadata(c.New, ours).Finalizers, finalizer) {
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
	if strings.HasSuffix(c.Verdict, "stated-reason") || strings.HasSuffix(c.Verdict, "release-forbidden") {
		return "why"
	}
	return ""
}

// Terminating reports whether the old object is being deleted.
func (c Case) Terminating() bool { return strings.Contains(c.Old, "terminating") }

// Metadata reads the words owned, ours (the finalizer), other (one that no rule names), gc=FINALIZER, moving, and
// reason=TEXT with _ for a space. Two more finalizers surround ours, to show its position and to keep a terminating object there.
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
		case word == "other":
			m.Finalizers = append(m.Finalizers, "test.io/other")
		}
	}
	return m
}
