package policy

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

// ReleaseAnnotation states the reason for a release. It counts only in the request that sets or changes it.
const ReleaseAnnotation = "topology-guard.io/release"

// IsPlaceholder reports whether a reason is a word that our messages and help print where the reason goes.
func IsPlaceholder(reason string) bool {
	return slices.Contains([]string{"REASON", "NEW-REASON", "TEXT"}, strings.TrimSpace(reason))
}

// Decision is the outcome of a request.
type Decision string

// The decisions. All but Passed appear in the audit log under these names.
const (
	Passed   Decision = ""
	Injected Decision = "injected"
	Restored Decision = "restored"
	Denied   Decision = "denied"
	Released Decision = "released"
)

// Reason is a fixed word for why a decision was made.
type Reason string

// The reasons that Decide gives.
const (
	ReasonPlaceholder       Reason = "placeholder"
	ReasonStated            Reason = "stated-reason"
	ReasonReleaseForbidden  Reason = "release-forbidden"
	ReasonHandover          Reason = "handover"
	ReasonHandoverForbidden Reason = "handover-forbidden"
	ReasonReleaser          Reason = "releaser"
	ReasonReleaserDrop      Reason = "releaser-drop"
	ReasonEscape            Reason = "escape"
	ReasonTerminating       Reason = "terminating"
	ReasonDrop              Reason = "drop"
	ReasonMissing           Reason = "missing"
)

// Request is a create or an update.
type Request struct {
	// Old is nil in a create.
	Old, New *metav1.ObjectMeta
	User     string
	// Authorized says that the user holds the Verdict.Needs of this same request.
	Authorized bool
	// Tool says that the user may delete the resource * of cluster.x-k8s.io in this namespace, as Flux and Argo CD may.
	// It counts only where Rule.MayBeTool is true.
	Tool bool
	// Deliberate says that the requester counts on the strip, and would do harm if it only seemed to work. It is then denied where
	// it would be restored.
	Deliberate bool
}

// Verdict is a rule's answer to a request. Under ModeAudit it is what ModeRestore would do.
type Verdict struct {
	Decision Decision
	Reason   Reason
	// Finalizers are the finalizers that the decision is about.
	Finalizers []string
	// Repaired is the object's whole finalizer list after an injection or a restore.
	Repaired []string
	// Needs is set when the decision depends on Request.Authorized.
	Needs *Permission
	// Note is the reason that the requester stated.
	Note string
	// Tool says that the requester is a tool, which runs no cleanup before it removes these finalizers.
	Tool bool
}

// Decide applies the decision table in docs/decisions.md. The first case that matches wins.
func (r *Rule) Decide(req Request) Verdict {
	// Only the old object can be trusted here: a PUT may leave deletionTimestamp out.
	live := req.Old == nil || req.Old.DeletionTimestamp == nil
	lost := r.lost(req)
	if len(lost) == 0 {
		missing := r.Missing(req.New)
		if !live || len(missing) == 0 {
			return Verdict{}
		}
		return Verdict{
			Decision: Injected, Reason: ReasonMissing, Finalizers: missing,
			Repaired: slices.Concat(req.New.Finalizers, missing),
		}
	}

	v := Verdict{Finalizers: lost, Note: req.StatedReason(), Tool: req.Tool && r.MayBeTool(req)}
	escapes := !r.matches(req.New)
	releaser := r.admits(req.User, v.Tool)
	switch {
	case IsPlaceholder(v.Note):
		v.Decision, v.Reason = Denied, ReasonPlaceholder
	case v.Note != "":
		v.Needs = &Permission{Verb: "release", Group: r.Group, Resource: r.Resource + "/finalizers"}
		v.Decision, v.Reason = Denied, ReasonReleaseForbidden
		if req.Authorized {
			v.Decision, v.Reason = Released, ReasonStated
		}
	// A releaser goes before a handover. It need not hold the handover's permission, and an annotation left by an aborted handover
	// must not stop it from finishing a deletion.
	case releaser && (!live || escapes || !r.dropsByAccident(req)):
		v.Decision, v.Reason = Released, ReasonReleaser
	case r.handedOver(req.Old):
		v.Needs = new(r.Handover.Requires)
		v.Decision, v.Reason = Denied, ReasonHandoverForbidden
		if req.Authorized {
			v.Decision, v.Reason = Released, ReasonHandover
		}
	case releaser:
		v.Decision, v.Reason = Restored, ReasonReleaserDrop
	case escapes:
		v.Decision, v.Reason = Denied, ReasonEscape
	case !live:
		v.Decision, v.Reason = Denied, ReasonTerminating
	case r.Mode == ModeDeny, req.Deliberate:
		v.Decision, v.Reason = Denied, ReasonDrop
	default:
		v.Decision, v.Reason = Restored, ReasonDrop
	}
	if v.Decision != Restored {
		return v
	}
	if v.Tool && r.AnyController && !releaser { // The others may be the tool's own.
		v.Finalizers = slices.DeleteFunc(lost, func(name string) bool { return !providers.IsReserved(name) })
	}
	v.Repaired = restore(req.Old.Finalizers, req.New.Finalizers, v.Finalizers)
	return v
}

// StatedReason returns the reason that the request gives for a release, if any. It ignores a lingering annotation,
// which controllers copy from parents to children.
func (req Request) StatedReason() string {
	reason := req.New.Annotations[ReleaseAnnotation]
	if req.Old == nil || reason == req.Old.Annotations[ReleaseAnnotation] {
		return ""
	}
	return strings.TrimSpace(reason)
}

// restore puts each lost name back behind the nearest surviving name that preceded it.
func restore(old, current, lost []string) []string {
	surviving, unplaced := sets.New(current...).Delete(lost...), sets.New(lost...)
	behind := map[string][]string{}
	anchor := "" // That stands for the start of the list.
	for _, name := range old {
		if surviving.Has(name) {
			anchor = name
		} else if unplaced.Has(name) {
			behind[anchor] = append(behind[anchor], name)
			unplaced.Delete(name)
		}
	}

	repaired := append(make([]string, 0, len(current)+len(lost)), behind[""]...)
	delete(behind, "")
	for _, name := range current {
		repaired = append(repaired, name)
		repaired = append(repaired, behind[name]...)
		delete(behind, name)
	}
	return repaired
}
