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
	var what string
	switch v.Reason {
	case policy.ReasonReleaseForbidden:
		what = "state a reason without the right to " + describe(v.Needs)
	case policy.ReasonHandoverForbidden:
		what = "hand the object over without the right to " + describe(v.Needs)
	case reasonUnverified:
		what = fmt.Sprintf("remove it while the right to %s cannot be checked (%s)", describe(v.Needs), text.Line(cause.Error(), 300))
	case policy.ReasonEscape:
		what = fmt.Sprintf("change the labels so that they no longer match %q, which would strand it", r.Rule.Scope())
	case reasonNotRestored:
		what = "remove it, and it could not be put back (the mutating call failed, or a later webhook removed it again)"
	default:
		what = "remove it"
	}
	const refusal = "Finalizer %s on %s is protected by rule %q. User %q may not %s."
	sentences := []string{fmt.Sprintf(refusal, r.Names(v), r.Subject(), r.Rule.Name, r.User, what)}
	if v.Needs == nil && !r.Rule.IsReleaser(r.User) && users.IsServiceAccount(r.User) {
		const advice = "If that is the finalizer's controller, add %q to the Helm value %s."
		sentences = append(sentences, fmt.Sprintf(advice, r.User, r.Rule.ReleasersPath()))
	}
	return r.Denial(v, sentences...)
}

func describe(p *policy.Permission) string {
	return fmt.Sprintf("%s %s", p.Verb, schema.GroupResource{Group: p.Group, Resource: p.Resource})
}
