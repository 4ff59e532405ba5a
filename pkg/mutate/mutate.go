// Package mutate is the admission handler that injects and restores finalizers. It never denies.
package mutate

import (
	"context"

	"gomodules.xyz/jsonpatch/v2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/pkg/validate"
)

// New returns the mutating handler of a rule. It patches nothing but /metadata/finalizers. Under policy.ModeAudit
// it does nothing: the guard reports instead, because it sees each write once and after every mutation.
//
// It cannot tell a tool from a controller, so for a rule with AnyController use NewWithReviews.
func New(rule *policy.Rule, recorder audit.Recorder) admission.Handler {
	return NewWithReviews(rule, nil, recorder)
}

// NewWithReviews is New for any rule. It asks the API server whether a ServiceAccount is a tool.
func NewWithReviews(rule *policy.Rule, reviews validate.AccessReviewer, recorder audit.Recorder) admission.Handler {
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		resp := admission.Allowed("")
		if rule.Mode == policy.ModeAudit {
			return resp
		}
		r, err := review.New(rule, &req)
		if err != nil {
			return review.Failed(true, err)
		}
		if err := r.Identify(ctx, reviews); err != nil {
			return review.Failed(true, err)
		}
		for _, v := range r.Repairs() {
			r.Report(recorder, v, &resp)
			// "add" also replaces, so it works whether or not the list exists.
			resp.Patches = []jsonpatch.Operation{jsonpatch.NewOperation("add", "/metadata/finalizers", v.Repaired)}
		}
		return resp
	})
}
