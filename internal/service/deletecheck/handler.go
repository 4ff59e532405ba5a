package deletecheck

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Caller is the API server, as it waits for one answer.
type Caller interface {
	// Patience is how long a handler may take, so that its answer comes in time.
	Patience() time.Duration
	// IsWaiting reports whether an answer would still be heard.
	IsWaiting() bool
}

// Handler answers the webhook whose path gives the route.
func (c *Checker) Handler(route webhooks.Route, caller Caller) admission.Handler {
	if route.Protection == nil {
		route.Protection = c.Config.Protection
	}
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		if req.Operation != admissionv1.Update {
			return c.judgeDelete(ctx, &req, route, caller)
		}
		u, err := readUpdate(&req, route)
		switch {
		case err != nil:
			return review.Failed(!route.FailsClosed(), err)
		case route.Hook == webhooks.EditsHook:
			return c.judgeEdit(u)
		}
		return c.logEdit(ctx, u, caller.Patience())
	})
}

func (c *Checker) judgeDelete(ctx context.Context, req *admission.Request, route webhooks.Route, caller Caller) admission.Response {
	meta, object, err := read(req)
	if err != nil {
		return review.Failed(!route.FailsClosed(), err)
	}
	record := review.NewRecord(req, meta)
	record.Rule, record.Enforced = deletes.Rule, route.Mode == deletes.Deny
	request := deletes.Request{
		Object: object, Reason: strings.TrimSpace(meta.Annotations[capi.AnywayAnnotation]),
		User: req.UserInfo.Username, Role: c.roleOf(req.UserInfo.Username, route), Protection: route.Protection,
	}
	w, done := c.newWorld(ctx, req.UserInfo, caller.Patience())
	defer done()
	if capi.IsProviderCluster(object.Kind) && object.Cluster != "" {
		w.listMachinesAhead(object.ClusterReference())
	}
	verdict := deletes.Judge(request, w)
	if !route.FailsClosed() && !caller.IsWaiting() { // A replica that has hung may wake to a delete that went through.
		record.Enforced = false
	}
	return c.answer(route, request, verdict, record)
}

// roleOf trusts the filter, which has asked the authorizer, and whose lists of users may be newer than this replica's.
func (c *Checker) roleOf(user string, route webhooks.Route) users.Role {
	if route.Hook == webhooks.OpenHook {
		return c.Config.Users.RoleOf(user)
	}
	if role := (users.Directory{}).RoleOf(user); role != users.ToolOrController {
		return role
	}
	return users.Tool
}

// read decodes the object that is being deleted. Of a Secret it takes only the metadata.
func read(req *admission.Request) (*metav1.ObjectMeta, *capi.Object, error) {
	meta, err := review.Metadata(req.OldObject)
	if err != nil {
		return nil, nil, fmt.Errorf("oldObject: %w", err)
	}
	object, err := review.Stored(req, meta)
	if err != nil {
		return nil, nil, fmt.Errorf("oldObject: %w", err)
	}
	if req.Operation != admissionv1.Delete {
		return nil, nil, fmt.Errorf("operation %q is not a delete", req.Operation)
	}
	return meta, object, nil
}

func (c *Checker) answer(route webhooks.Route, request deletes.Request, verdict deletes.Verdict, record audit.Record) admission.Response {
	switch verdict.Result {
	case deletes.Refused, deletes.Protected:
		return c.refuse(request, verdict, record)
	case deletes.Unsure:
		if route.FailsClosed() {
			return c.postpone(request, verdict, record)
		}
		return c.passUnchecked(request, verdict, record)
	case deletes.Overridden:
		c.count(deletes.Overridden, record)
		record.Decision, record.Reason, record.Note = policy.Released, policy.ReasonStated, request.Reason
	case deletes.Moved:
		c.count(deletes.Passed, record)
		record.Decision, record.Reason = audit.Deleted, policy.ReasonHandover
	default:
		c.count(deletes.Passed, record)
		if !verdict.IsLogged {
			return admission.Allowed("")
		}
		record.Decision, record.Reason = audit.Deleted, deletes.Requested
	}
	return c.report(record, admission.Allowed(""))
}

func (c *Checker) passUnchecked(request deletes.Request, verdict deletes.Verdict, record audit.Record) admission.Response {
	c.count(deletes.Unsure, record)
	record.Decision, record.Reason = audit.Deleted, deletes.Unchecked
	warning := review.Warning(" could not tell whether %s is still needed: %v", request.Object.Reference().Qualified(), verdict.Doubt)
	return c.report(record, review.Failed(true, verdict.Doubt).WithWarnings(warning))
}

// postpone refuses with the code that client-go, and so kubectl, tries again by itself.
func (c *Checker) postpone(request deletes.Request, verdict deletes.Verdict, record audit.Record) admission.Response {
	c.count(postponed, record)
	c.Errors.Report(telemetry.Order, verdict.Doubt, "requestUID", record.RequestUID)
	record.Decision, record.Reason = policy.Denied, deletes.Unchecked
	resp := denied(request, verdict, deletes.Sentence(deletes.Unchecked, request.Object.Reference().Qualified(), nil))
	resp.Result.Code, resp.Result.Reason = http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests
	resp.Result.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return c.report(record, resp)
}

func (c *Checker) refuse(request deletes.Request, verdict deletes.Verdict, record audit.Record) admission.Response {
	names := verdict.Refusal.Names()
	record.Decision, record.Reason = policy.Denied, verdict.Refusal.Reason()
	record.NeededBy = names[:min(len(names), deletes.Few)]
	sentence := deletes.Sentence(record.Reason, request.Object.Reference().Qualified(), names)
	if !record.Enforced {
		c.count(warned, record)
		warning := review.Warning(" (audit mode): would have refused this delete: %s", sentence)
		aftermath := review.Warning(": %s", deletes.Aftermath(request, verdict.Refusal))
		return c.report(record, admission.Allowed("").WithWarnings(warning, aftermath))
	}
	c.count(verdict.Result, record)
	resp := denied(request, verdict, sentence)
	if verdict.Result == deletes.Refused { // It is a conflict, as the same delete passes later. Helm tries one again.
		resp.Result.Code, resp.Result.Reason = http.StatusConflict, metav1.StatusReasonConflict
	}
	return c.report(record, resp)
}

// denied repeats the first sentence as a warning. Helm 3 hides the refusal of an upgrade's delete and reports success, but it
// prints a warning.
func denied(request deletes.Request, verdict deletes.Verdict, sentence string) admission.Response {
	warning := review.Warning(" refused a delete, so this stays: %s", sentence)
	return admission.Denied(deletes.Denial(request, verdict)).WithWarnings(warning)
}

func (c *Checker) report(record audit.Record, resp admission.Response) admission.Response {
	c.Recorder.Record(record)
	review.Annotate(&resp, record)
	return resp
}
