package rollout

import (
	"context"
	"fmt"
	"path"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/pkg/validate"
)

// Entry is one that was rendered from another config.
type Entry struct {
	Rule     string
	Enforces bool
	// Own is this replica's rule of that name, or nil.
	Own      *policy.Rule
	Recorder audit.Recorder
}

// Witness records every loss that it is shown. It never denies.
func (e Entry) Witness(_ context.Context, req admission.Request) admission.Response {
	r, own, err := e.read(&req, true)
	if err != nil {
		return review.Failed(true, err)
	}
	resp := admission.Allowed("")
	r.Report(e.Recorder, explain(own, r.Request, true), &resp)
	return resp
}

// Guard denies all that an enforcing entry sends it, and warns of all that an auditing one does.
func (e Entry) Guard(ctx context.Context, req admission.Request) admission.Response {
	r, own, err := e.read(&req, false)
	if err != nil {
		return review.Failed(!e.Enforces, err)
	}
	if e.Enforces && own.Decision == policy.Denied { // The usual denial says more.
		return validate.NewGuard(r.Rule, refused{}, e.Recorder).Handle(ctx, req)
	}
	resp := admission.Allowed("")
	if !e.Enforces {
		r.Report(e.Recorder, explain(own, r.Request, false), &resp)
		return resp
	}
	v := explain(policy.Verdict{}, r.Request, false)
	v.Decision = policy.Denied
	resp = admission.Denied(denial(r, v))
	r.Report(e.Recorder, v, &resp)
	return resp
}

// read decodes the request under the entry's mode, and returns what the replica's own rule makes of it.
func (e Entry) read(req *admission.Request, permitted bool) (r *review.Review, own policy.Verdict, err error) {
	rule := policy.Rule{Name: e.Rule, Spec: policy.Spec{Group: req.Resource.Group, Resource: req.Resource.Resource}}
	known := e.Own != nil && e.Own.GroupResource() == rule.GroupResource()
	if known {
		rule = *e.Own
	}
	if !e.Enforces {
		rule.Mode = policy.ModeAudit
	} else if rule.Mode != policy.ModeDeny {
		rule.Mode = policy.ModeRestore
	}
	if r, err = review.New(&rule, req); err != nil || !known {
		return r, own, err
	}
	r.Authorized = permitted // The filter has asked the authorizer.
	return r, rule.Decide(r.Request), nil
}

// refused repeats what the filter heard from the authorizer.
type refused struct{}

func (refused) Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	return &authorizationv1.SubjectAccessReview{}, nil
}

func denial(r *review.Review, v policy.Verdict) string {
	obj := r.Object()
	return fmt.Sprintf("rule %q protects a finalizer that %s %s would lose (%s), and user %q may not remove it.\n"+
		"topology-guard is being upgraded, and the replica that answered has another config, so it can neither put the "+
		"finalizer back nor say more. Try again when the pods have been replaced; topology-guard doctor shows if that is stuck.\n"+
		"To skip the cleanup now (it needs the verb \"release\" on %s/finalizers):\n  %s",
		r.Rule.Name, r.Rule.GroupResource(), path.Join(obj.Namespace, obj.Name), strings.Join(v.Finalizers, ", "), r.User,
		r.Rule.Resource, r.ReleaseCommand())
}
