package configskew

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/pkg/validate"
)

// Entry is a webhook that was rendered from another config than this replica's.
type Entry struct {
	Rule     string
	Enforces bool
	// Own is this replica's rule of that name, or nil.
	Own      *policy.Rule
	Reviews  validate.AccessReviewer
	Recorder audit.Recorder
}

// Witness records every loss that it is shown. It never denies.
func (e Entry) Witness(ctx context.Context, req admission.Request) admission.Response {
	r, own, err := e.read(ctx, &req, true)
	if err != nil {
		return review.Failed(true, err)
	}
	resp := admission.Allowed("")
	if v := explain(own, r.Request, true); len(v.Finalizers) > 0 {
		r.Report(e.Recorder, v, &resp)
	}
	return resp
}

// Guard denies every loss of a finalizer that an enforcing webhook sends it.
func (e Entry) Guard(ctx context.Context, req admission.Request) admission.Response {
	if !e.Enforces {
		return e.audit(ctx, req)
	}
	r, own, err := e.read(ctx, &req, false)
	if err != nil {
		return review.Failed(false, err)
	}
	if own.Decision == policy.Denied { // The usual denial says more.
		return validate.NewGuard(r.Rule, answers{tool: r.Tool}, e.Recorder).Handle(ctx, req)
	}
	v := explain(policy.Verdict{}, r.Request, false)
	if len(v.Finalizers) == 0 { // The matchCondition gives up on a very long list.
		return admission.Allowed("")
	}
	resp := admission.Denied(r.Denial(v,
		fmt.Sprintf("Rule %q protects a finalizer that %s would lose (%s). User %q may not remove it.",
			r.Rule.Name, r.Subject(), r.Names(v), r.User),
		"topology-guard is being upgraded, and the replica that answered has another config, so it cannot put the finalizer "+
			"back. Try again when the pods have been replaced; topology-guard doctor shows if that is stuck."))
	r.Report(e.Recorder, v, &resp)
	return resp
}

// audit serves the one webhook of a rule in mode audit. That is sent permitted losses too, so only the replica's own rule can tell
// them from the others.
func (e Entry) audit(ctx context.Context, req admission.Request) admission.Response {
	r, own, err := e.read(ctx, &req, false)
	switch {
	case err != nil:
		return review.Failed(true, err)
	case accountsFor(own, r.Request):
		return validate.NewGuard(r.Rule, e.Reviews, e.Recorder).Handle(ctx, req)
	}
	resp := admission.Allowed("")
	// A controller is given the benefit of the doubt, and a person is warned.
	permitted := own.Decision == policy.Released || own.Decision == policy.Passed && users.IsServiceAccount(r.User)
	r.Report(e.Recorder, explain(own, r.Request, permitted), &resp)
	return resp
}

// read decodes the request under the webhook's mode, and returns the verdict of the replica's own rule.
func (e Entry) read(ctx context.Context, req *admission.Request, permitted bool) (r *review.Review, own policy.Verdict, err error) {
	known := e.Own.For(review.Resource(req))
	rule := policy.Rule{Name: e.Rule, Spec: policy.Spec{Group: req.Resource.Group, Resource: req.Resource.Resource}}
	if known != nil {
		rule = *known
	}
	if !e.Enforces {
		rule.Mode = policy.ModeAudit
	} else if rule.Mode != policy.ModeDeny {
		rule.Mode = policy.ModeRestore
	}
	if r, err = review.New(&rule, req); err != nil || known == nil {
		return r, own, err
	}
	// The matchCondition has asked the authorizer, and its answer stands. Whether the user is a tool only adds to the record, so a
	// failure to find that out is ignored.
	r.Authorized = permitted
	if r.Identify(ctx, e.Reviews) != nil {
		r.Tool = false
	}
	return r, rule.Decide(r.Request), nil
}

// answers stands in for the authorizer, with what is already known of the user.
type answers struct{ authorized, tool bool }

func (a answers) Create(
	_ context.Context, asked *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions,
) (*authorizationv1.SubjectAccessReview, error) {
	asked.Status.Allowed = a.authorized
	if asked.Spec.ResourceAttributes.Resource == policy.Any {
		asked.Status.Allowed = a.tool
	}
	return asked, nil
}
