// Package ordering answers the webhooks on deletes. It reads the cluster for internal/order, which decides.
package ordering

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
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
	// lastRead is when the API server last answered a read, in Unix seconds.
	lastRead  atomic.Int64
	slowReads slowness
}

// warned is a refusal that is not enforced.
const warned order.Result = "warned"

// New returns a Checker whose watches last as long as ctx. It starts none if the config has it off.
func New(ctx context.Context, o Options) *Checker {
	c := &Checker{Options: o, results: promauto.With(o.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "topology_guard_deletes_checked_total", Help: "Deletes that were checked for their order, dry runs aside.",
	}, []string{"result"})}
	results := []order.Result{order.Passed, order.Overridden, order.Unsure, order.Refused, order.Protected, order.Postponed, warned}
	for _, result := range results {
		c.results.WithLabelValues(string(result))
	}
	if o.Config.DeletionOrder.Mode != order.Off {
		c.catalog = newCatalog(ctx, o, func() { c.lastRead.Store(time.Now().Unix()) })
	}
	return c
}

// Caller is the API server, as it waits for one answer.
type Caller interface {
	// Patience is how long a handler may take, so that its answer comes in time.
	Patience() time.Duration
	// IsWaiting reports whether an answer would still be heard.
	IsWaiting() bool
}

// Handler checks deletes. It takes the mode from the webhook's path and not from the config, so that a change of mode needs no
// rollout.
func (c *Checker) Handler(mode order.Mode, caller Caller) admission.Handler {
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		ctx, cancel := context.WithTimeout(ctx, caller.Patience())
		defer cancel()
		meta, object, err := read(&req)
		if err != nil {
			return review.Failed(true, err)
		}
		record := newRecord(&req, meta, mode)
		if req.Operation == admissionv1.Update { // The matchCondition sends only the update that takes a Cluster out of the selector.
			record.Decision, record.Reason = audit.Unprotected, order.Requested
			return c.report(record, admission.Allowed(""))
		}
		facts := order.Gather(c.request(&req, meta, object), c.world(ctx, &req))
		if !caller.IsWaiting() { // This webhook fails open, so a replica that has hung may wake to a delete that went through.
			record.Enforced = false
		}
		return c.answer(facts, record)
	})
}

// ProtectHandler reads nothing. It takes the Cluster for protected, as the API server has matched it against a selector that
// may be newer than this replica's.
func (c *Checker) ProtectHandler(mode order.Mode) admission.Handler {
	return admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		meta, cluster, err := read(&req)
		if err != nil {
			return review.Failed(mode != order.Deny, err)
		}
		return c.answer(order.Facts{Request: c.request(&req, meta, cluster), Protector: cluster}, newRecord(&req, meta, mode))
	})
}

func (c *Checker) request(req *admission.Request, meta *metav1.ObjectMeta, object *capi.Object) order.Request {
	user := req.UserInfo.Username
	return order.Request{
		Object: object, Reason: strings.TrimSpace(meta.Annotations[order.ReasonAnnotation]),
		User: user, ByManager: c.Config.Managers.Has(user), Protection: c.Config.Protection,
	}
}

func newRecord(req *admission.Request, meta *metav1.ObjectMeta, mode order.Mode) audit.Record {
	record := review.NewRecord(req, meta)
	record.Rule, record.Enforced = order.Rule, mode == order.Deny
	return record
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
	if req.Operation != admissionv1.Delete && (req.Operation != admissionv1.Update || !object.IsCluster()) {
		return nil, nil, fmt.Errorf("operation %q is not a delete", req.Operation)
	}
	return meta, object, nil
}

func (c *Checker) answer(facts order.Facts, record audit.Record) admission.Response {
	result := order.Decide(facts)
	if !record.Enforced && result == order.Postponed {
		result = order.Unsure
	}
	c.count(result, record)
	switch result {
	case order.Overridden:
		record.Decision, record.Reason, record.Note = policy.Released, policy.ReasonStated, facts.Reason
		return c.report(record, admission.Allowed(""))
	case order.Passed:
		return c.pass(facts.Object, record, admission.Allowed(""))
	case order.Unsure:
		warning := review.Warning(" could not tell whether %s is still needed: %v", facts.Object.Reference().Qualified(), facts.Doubt)
		return c.pass(facts.Object, record, review.Failed(true, facts.Doubt).WithWarnings(warning))
	default:
		return c.refuse(result, facts, record)
	}
}

func (c *Checker) count(result order.Result, record audit.Record) {
	if result.Refuses() && !record.Enforced {
		result = warned
	}
	if !record.DryRun {
		c.results.WithLabelValues(string(result)).Inc()
	}
}

// pass logs who has deleted a Cluster, or a group of its workers.
func (c *Checker) pass(o *capi.Object, record audit.Record, resp admission.Response) admission.Response {
	if !o.IsCluster() && !o.IsWorkerGroup() {
		return resp
	}
	record.Decision, record.Reason = audit.Deleted, order.Requested
	return c.report(record, resp)
}

func (c *Checker) refuse(result order.Result, facts order.Facts, record audit.Record) admission.Response {
	record.Decision, record.Reason = policy.Denied, result.Reason()
	neededBy := facts.NeededBy()
	record.NeededBy = neededBy[:min(len(neededBy), order.Few)]
	sentence := order.Sentence(record.Reason, facts.Object.Reference().Qualified(), neededBy)
	if !record.Enforced {
		advice := review.Warning(": their deletion may now get stuck. If it does, create the %s again", facts.Object.Kind)
		if result == order.Protected || facts.Needs[0].IsCluster() || facts.Object.IsContainer() {
			advice = review.Warning(": machines are being deleted. If that is a mistake, set spec.paused on the Cluster at once")
		}
		warning := review.Warning(" (audit mode): would have refused this delete: %s", sentence)
		return c.report(record, admission.Allowed("").WithWarnings(warning, advice))
	}
	// Helm 3 hides the refusal of an upgrade's delete and reports success, but it prints a warning.
	resp := admission.Denied(facts.Denial(result)).WithWarnings(review.Warning(" refused a delete, so this stays: %s", sentence))
	if result != order.Protected { // It is a conflict, as the same delete passes later. Helm tries one again.
		resp.Result.Code, resp.Result.Reason = http.StatusConflict, metav1.StatusReasonConflict
	}
	return c.report(record, resp)
}

func (c *Checker) report(record audit.Record, resp admission.Response) admission.Response {
	c.Recorder.Record(record)
	review.Annotate(&resp, record)
	return resp
}
