package validate

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// denial says what is protected, why, who asked, and how to release it.
func denial(r *review.Review, v policy.Verdict, cause error) string {
	var why string
	switch v.Reason {
	case policy.ReasonReleaseForbidden:
		why = "state a reason without the right to " + describe(v.Needs)
	case policy.ReasonHandoverForbidden:
		why = "hand the object over without the right to " + describe(v.Needs)
	case reasonUnverified:
		why = fmt.Sprintf("remove it while the right to %s cannot be checked (%v)", describe(v.Needs), cause)
	case policy.ReasonEscape:
		why = fmt.Sprintf("change the labels so that they no longer match %q, which would strand it", r.Rule.Scope())
	case policy.ReasonTerminating:
		why = "remove it from an object that is being deleted"
	case reasonNotRestored:
		why = "remove it, and it could not be put back (the mutating call failed, or a later webhook removed it again)"
	default:
		why = "remove it"
	}

	var text strings.Builder
	fmt.Fprintf(&text, "rule %q protects finalizer %s on %s %s, so that its controller's cleanup is not skipped. "+
		"User %q may not %s.\n",
		r.Rule.Name, strings.Join(v.Finalizers, ", "), r.Rule.GroupResource(), path.Join(r.Old.Namespace, r.Old.Name),
		r.User, why)
	if v.Needs == nil && !r.Rule.IsReleaser(r.User) {
		fmt.Fprintf(&text, "If that user is the finalizer's controller, add %q to the Helm value releasers.\n", r.User)
	}
	fmt.Fprintf(&text, "To skip the cleanup, put your reason in one of these (it needs the verb \"release\" on %s/finalizers):\n"+
		"  %s\n  kubectl patch %s --type=merge -p %s",
		r.Rule.Resource, r.ReleaseCommand(), r.Target(), shellescape.Quote(releasePatch(r, v)))
	return text.String()
}

func describe(p *policy.Permission) string {
	return fmt.Sprintf("%s %s", p.Verb, schema.GroupResource{Group: p.Group, Resource: p.Resource})
}

// releasePatch removes the finalizers with a stated reason. After an escape it makes the label change too.
func releasePatch(r *review.Review, v policy.Verdict) string {
	var patch struct {
		Metadata struct {
			Annotations map[string]string  `json:"annotations"`
			Labels      map[string]*string `json:"labels,omitempty"`
			Finalizers  []string           `json:"finalizers"`
		} `json:"metadata"`
	}
	reason := "REASON"
	if r.Old.Annotations[policy.ReleaseAnnotation] == reason { // An unchanged annotation would not count.
		reason = "NEW-REASON"
	}
	patch.Metadata.Annotations = map[string]string{policy.ReleaseAnnotation: reason}
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(r.Old.Finalizers), sets.New(v.Finalizers...).Has)

	patch.Metadata.Labels = map[string]*string{}
	requirements, _ := r.Rule.Scope().Requirements()
	for _, requirement := range requirements {
		if requirement.Matches(labels.Set(r.New.Labels)) {
			continue
		}
		patch.Metadata.Labels[requirement.Key()] = nil
		if value, ok := r.New.Labels[requirement.Key()]; ok {
			patch.Metadata.Labels[requirement.Key()] = &value
		}
	}
	text, _ := json.Marshal(patch) // Strings always encode.
	return string(text)
}
