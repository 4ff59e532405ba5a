package deletes

import (
	"path"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Names returns the Cluster that protects the object, or else each object that needs it.
func (r *Refusal) Names() (names []string) {
	if r.Protector != nil {
		return []string{r.Protector.Reference().Qualified()}
	}
	for _, need := range r.NeededBy {
		names = append(names, need.Reference().Qualified())
	}
	return names
}

// Reason is the refusal's word in the audit log.
func (r *Refusal) Reason() policy.Reason {
	if r.Protector != nil {
		return IsProtected
	}
	return InUse
}

// Sentence returns the sentence with which each refusal starts.
func Sentence(reason policy.Reason, subject string, neededBy []string) string {
	subject = text.Safe(subject)
	switch {
	case reason == Unchecked:
		return subject + " could not be checked, so it stays for now."
	case reason == InUse:
		return subject + " is still needed by " + text.List(neededBy, Few) + "."
	case slices.Contains(neededBy, subject):
		return subject + " is protected."
	}
	return subject + " belongs to the protected " + text.List(neededBy, Few) + "."
}

// Denial is the whole of a refusal, or of a doubt that holds the delete up. It prints no command that deletes a Cluster, as that
// may be someone else's.
func Denial(req Request, v Verdict) string {
	subject := req.Object.Reference().Qualified()
	var lines []string
	if v.Refusal != nil {
		lines = append(lines, Sentence(v.Refusal.Reason(), subject, v.Refusal.Names()))
		lines = append(lines, v.Refusal.advice(req, v.Refusal)...)
	} else {
		lines = append(lines, Sentence(Unchecked, subject, nil), "The cause: "+text.Line(v.Doubt.Error(), maxCause),
			"Try again. If it keeps failing, this says what is wrong:", "  topology-guard doctor")
	}
	if req.Object.IsCluster() {
		return strings.Join(lines, "\n")
	}
	if req.Role == users.Tool {
		lines = append(lines, "The user "+text.Safe(req.User)+" counts as a tool, as it may delete anything of Cluster API. "+
			"Only if it is a provider's own controller, add it to the Helm value controllers.")
	}
	return strings.Join(append(lines, adviseOnOverride(req)...), "\n")
}

// maxCause keeps a long error from burying the way out.
const maxCause = 400

// Override returns the arguments of kubectl that let the next delete of an object through.
func Override(target []string) []string {
	return slices.Concat([]string{"annotate", "--overwrite"}, target, []string{capi.AnywayAnnotation + "=REASON"})
}

// IsRefusal reports whether a record is of a delete that was refused, or would have been.
func IsRefusal(r audit.Record) bool { return r.Rule == Rule && r.Decision == policy.Denied }

// RefusalIn says why a delete was refused. It is empty for any other record.
func RefusalIn(r audit.Record) string {
	if !IsRefusal(r) {
		return ""
	}
	return Sentence(r.Reason, r.Kind+" "+path.Join(r.Namespace, r.Name), r.NeededBy)
}

// ChangeIn returns audit.Deleted or audit.Unprotected if a record says that this has happened to a Cluster, and otherwise "". A move
// is neither.
func ChangeIn(r audit.Record) policy.Decision {
	switch {
	case r.Group != capi.Group || r.Kind != capi.ClusterKind || r.Reason == policy.ReasonHandover:
		return ""
	case r.Decision == audit.Unprotected:
		return audit.Unprotected
	case r.Operation == "DELETE" && r.Rule == Rule && (r.Decision != policy.Denied || !r.Enforced):
		return audit.Deleted
	}
	return ""
}
