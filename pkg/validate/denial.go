package validate

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// denial says what is protected, and what the user may not do.
func denial(r *review.Review, v policy.Verdict, cause error) string {
	if r.Deliberate && v.Reason == policy.ReasonDrop {
		return r.DetachDenial()
	}
	var what string
	switch v.Reason {
	case policy.ReasonPlaceholder:
		what = fmt.Sprintf("give %q as the reason. That word only shows where a real reason goes", v.Note)
	case policy.ReasonReleaseForbidden:
		what = "state a reason without permission to " + describe(v.Needs)
	case policy.ReasonHandoverForbidden:
		what = "hand the object over without permission to " + describe(v.Needs)
	case reasonUnverified:
		what = fmt.Sprintf("remove it while its permissions cannot be checked (%s)", text.Line(cause.Error(), 300))
	case policy.ReasonEscape:
		what = fmt.Sprintf("change the labels so that they no longer match %q, which would strand it", r.Rule.Scope())
	case reasonNotRestored:
		what = "remove it, and it could not be put back (the mutating call failed, or a later webhook removed it again)"
	default:
		what = "remove it"
	}
	const refusal = "Finalizer %s on %s is protected by rule %q. User %q may not %s."
	sentences := []string{fmt.Sprintf(refusal, r.Names(v), r.Subject(), r.Rule.Name, r.User, what)}
	return r.Denial(v, append(sentences, adviceToAccount(r, v)...)...)
}

// adviceToAccount says how to admit a ServiceAccount that is refused for not being a releaser.
func adviceToAccount(r *review.Review, v policy.Verdict) []string {
	isOtherFault := v.Needs != nil || v.Note != "" || v.Reason == reasonUnverified
	isAdmitted := r.Rule.IsReleaser(r.User) || r.Rule.AnyController && !v.Tool
	if isOtherFault || isAdmitted || !users.IsServiceAccount(r.User) {
		return nil
	}
	value := r.Rule.ReleasersPath()
	if r.Rule.AnyController {
		value = "controllers"
	}
	admit := fmt.Sprintf("add %q to the Helm value %s.", r.User, value)
	if !v.Tool {
		return []string{"If that is the finalizer's controller, " + admit}
	}
	return []string{
		"It may delete anything of Cluster API, as Flux, Argo CD and cluster-admin jobs may, so it needs a reason like a person.",
		"Only if it is the finalizer's own controller, and has done the cleanup, " + admit,
	}
}

func describe(p *policy.Permission) string {
	return fmt.Sprintf("%s %s", p.Verb, schema.GroupResource{Group: p.Group, Resource: p.Resource})
}
