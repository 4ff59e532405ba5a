// Package ordering answers the entry on deletes. It reads the cluster for internal/order, which decides.
package ordering

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Options are what a Checker needs.
type Options struct {
	Config   *config.Config
	Dynamic  dynamic.Interface
	Reader   *kube.Reader
	Reviews  review.AccessReviewer
	Recorder audit.Recorder
	Errors   *telemetry.Errors
	Registry prometheus.Registerer
}

// Checker checks deletes.
type Checker struct {
	Options
	catalog *catalog
	results *prometheus.CounterVec
}

// warned is a refusal in mode audit.
const warned order.Result = "warned"

// New returns a Checker whose watches last as long as ctx. It starts none if the config has it off.
func New(ctx context.Context, o Options) *Checker {
	c := &Checker{Options: o, results: promauto.With(o.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "topology_guard_deletes_checked_total", Help: "Deletes that were checked for their order, dry runs aside.",
	}, []string{"result"})}
	for _, result := range []order.Result{order.Passed, order.Overridden, order.Unsure, order.Refused, warned} {
		c.results.WithLabelValues(string(result))
	}
	if o.Config.DeletionOrder.Mode != order.Off {
		c.catalog = newCatalog(ctx, o)
	}
	return c
}

// Handler takes the mode from the entry and not from the config, so that a change of it needs no rollout. It answers
// within the patience, as a refusal that came too late would be logged for a delete that went through.
func (c *Checker) Handler(mode order.Mode, patience time.Duration) admission.Handler {
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		meta, object, err := read(&req)
		if err != nil {
			return review.Failed(true, err)
		}
		user := req.UserInfo.Username
		reason := strings.TrimSpace(meta.Annotations[order.ReasonAnnotation])
		request := order.Request{Object: object, Reason: reason, User: user, ByManager: c.Config.Managers.Has(user)}
		facts := order.Gather(request, c.world(ctx, &req))
		result := order.Decide(facts)
		if result == order.Refused && mode != order.Deny {
			result = warned
		}
		record := review.NewRecord(&req, meta)
		record.Rule, record.Enforced = order.Rule, mode == order.Deny
		if !record.DryRun {
			c.results.WithLabelValues(string(result)).Inc()
		}
		return c.answer(result, facts, record)
	})
}

// read takes only the metadata of a Secret.
func read(req *admission.Request) (*metav1.ObjectMeta, *capi.Object, error) {
	if req.Operation != admissionv1.Delete {
		return nil, nil, fmt.Errorf("operation %q is not a delete", req.Operation)
	}
	meta, err := review.Metadata(req.OldObject)
	if err != nil {
		return nil, nil, fmt.Errorf("oldObject: %w", err)
	}
	object, err := review.Stored(req, meta)
	if err != nil {
		return nil, nil, fmt.Errorf("oldObject: %w", err)
	}
	return meta, object, nil
}

func (c *Checker) answer(result order.Result, facts order.Facts, record audit.Record) admission.Response {
	subject := facts.Object.Reference().Qualified()
	switch result {
	case order.Passed:
		return admission.Allowed("")
	case order.Unsure:
		warning := review.Warning(" could not tell whether %s is still needed: %v", subject, facts.Doubt)
		return review.Failed(true, facts.Doubt).WithWarnings(warning)
	case order.Overridden:
		record.Decision, record.Reason, record.Note = policy.Released, policy.ReasonStated, facts.Reason
		return c.report(record, admission.Allowed(""))
	}
	record.Decision, record.Reason = policy.Denied, order.InUse
	record.NeededBy = facts.NeededBy()[:min(len(facts.Needs), order.Few)]
	if result == warned {
		return c.report(record, admission.Allowed("").WithWarnings(
			review.Warning(" (audit mode): would have refused this delete: %s", order.Need(subject, facts.NeededBy())),
			review.Warning(": their deletion may now get stuck. If it does, create the %s again", facts.Object.Kind)))
	}
	// It is a conflict, as the same delete passes later. Helm tries one again.
	resp := admission.Denied(facts.Denial())
	resp.Result.Code, resp.Result.Reason = http.StatusConflict, metav1.StatusReasonConflict
	return c.report(record, resp)
}

func (c *Checker) report(record audit.Record, resp admission.Response) admission.Response {
	c.Recorder.Record(record)
	review.Annotate(&resp, record)
	return resp
}
