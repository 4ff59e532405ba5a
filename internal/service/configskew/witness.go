package configskew

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/pkg/validate"
)

// Unconfirmed marks a removal whose permission the API server found, and the replica then did not.
const Unconfirmed policy.Reason = "right-unconfirmed"

// NewWitness returns a witness that trusts the matchCondition on permissions too. A permission may be revoked between the API
// server's check and ours, and the write goes through all the same.
func NewWitness(rule *policy.Rule, reviews validate.AccessReviewer, recorder audit.Recorder) admission.Handler {
	trusting := validate.NewWitness(rule, answers{authorized: true}, audit.RecorderFunc(func(r audit.Record) {
		if r.Reason != policy.ReasonReleaser { // A controller needs no permission, and the API server has seen that it is no tool.
			r.Reason = Unconfirmed
		}
		recorder.Record(r)
	}))
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		recorded := false
		resp := validate.NewWitness(rule, reviews, audit.RecorderFunc(func(r audit.Record) {
			recorded = true
			recorder.Record(r)
		})).Handle(ctx, req)
		if recorded {
			return resp
		}
		return trusting.Handle(ctx, req)
	})
}
