// Package validate holds the admission handlers that deny the loss of a finalizer and record permitted removals.
package validate

import (
	"context"
	"fmt"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	// reasonNotRestored says that the mutating call failed, or that a later webhook stripped the finalizer again.
	reasonNotRestored policy.Reason = "not-restored"
	// reasonUnverified says that the SubjectAccessReview failed.
	reasonUnverified policy.Reason = "authorization-failed"
)

// NewGuard returns the only handler that denies. Register it with failurePolicy Fail, unless the rule only audits.
func NewGuard(rule *policy.Rule, reviews AccessReviewer, recorder audit.Recorder) admission.Handler {
	rule = afterMutation(rule)
	auditOnly := rule.Mode == policy.ModeAudit
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		r, err := review.New(rule, &req)
		if err != nil {
			return review.Failed(auditOnly, err)
		}
		resp := admission.Allowed("")
		v, err := decide(ctx, r, reviews)
		if err != nil {
			resp = review.Failed(auditOnly, err)
		}

		switch {
		case v.Decision == policy.Passed:
		case auditOnly && v.Repaired != nil:
			for _, repair := range r.Repairs() {
				r.Report(recorder, repair, &resp)
			}
			if rest := r.AfterRepairs(); rest.Decision == policy.Released {
				r.Report(recorder, rest, &resp)
			}
		case v.Decision == policy.Injected: // A missed injection is no reason to refuse a write.
		case auditOnly || v.Decision == policy.Released:
			// A release comes here only when the matchCondition disagreed, and so did not call the witness.
			r.Report(recorder, v, &resp)
		default:
			if v.Decision == policy.Restored {
				v.Decision, v.Reason = policy.Denied, reasonNotRestored
			}
			resp = admission.Denied(denial(r, v, err))
			if err != nil {
				resp.Result.Code, resp.Result.Reason = http.StatusInternalServerError, ""
			}
			r.Report(recorder, v, &resp)
		}
		return resp
	})
}

// NewWitness returns the handler that records permitted removals. It never denies.
func NewWitness(rule *policy.Rule, reviews AccessReviewer, recorder audit.Recorder) admission.Handler {
	rule = afterMutation(rule)
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		r, err := review.New(rule, &req)
		if err != nil {
			return review.Failed(true, err)
		}
		v, err := decide(ctx, r, reviews)
		if err != nil {
			return review.Failed(true, fmt.Errorf("a removal of %q may have no audit record: %w", v.Finalizers, err))
		}
		resp := admission.Allowed("")
		if v.Decision == policy.Released {
			r.Report(recorder, v, &resp)
		}
		return resp
	})
}

// afterMutation returns the rule for a write that has been through the mutator. A rule for any controller refuses none, so an
// overwrite that could not be put back is released. The chart's CEL does the same.
func afterMutation(rule *policy.Rule) *policy.Rule {
	if !rule.AnyController || rule.Mode == policy.ModeAudit {
		return rule
	}
	lenient := *rule
	lenient.RestoreWhenAdding = nil
	return &lenient
}

// decide returns the rule's verdict. It asks the API server only when that depends on a permission. On an error the verdict is a
// denial.
func decide(ctx context.Context, r *review.Review, reviews AccessReviewer) (policy.Verdict, error) {
	err := r.Identify(ctx, reviews)
	v := r.Rule.Decide(r.Request)
	if err == nil && v.Needs != nil {
		r.Authorized, err = authorized(ctx, reviews, r, *v.Needs)
	}
	if err != nil {
		return policy.Verdict{Decision: policy.Denied, Reason: reasonUnverified, Finalizers: v.Finalizers, Note: v.Note}, err
	}
	return r.Rule.Decide(r.Request), nil
}
