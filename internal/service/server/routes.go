package server

import (
	"context"
	"net/http"
	"slices"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/mutate"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/pkg/validate"
)

// reasonRollout marks a release that the API server permitted under a config that this replica does not have.
const reasonRollout policy.Reason = "config-rollout"

// Routes are the webhook's endpoints.
type Routes struct {
	Config   *config.Config
	Reviews  validate.AccessReviewer
	Recorder audit.Recorder
	Errors   *telemetry.Errors
	Observer admission.Handler
}

// Register hands each path and its handler to register. After drain is called, every answer closes its connection.
func (r Routes) Register(register func(path string, handler http.Handler)) (drain func()) {
	t := &transport{errors: r.Errors, budget: semaphore.NewWeighted(MaxReview)}
	mutators, guards, witnesses := byRule{}, byRule{}, byRule{}
	for _, rule := range r.Config.Rules {
		mutators[rule.Name] = entry{Handler: mutate.New(rule, r.Recorder)}
		guards[rule.Name] = entry{Handler: validate.NewGuard(rule, r.Reviews, r.Recorder), mayDeny: rule.Mode != policy.ModeAudit}
		witnesses[rule.Name] = entry{Handler: validate.NewWitness(rule, r.Reviews, r.Recorder)}
	}

	register("/mutate/{rule}", t.endpoint(telemetry.Mutate, mutators.route))
	register("/validate/{rule}", t.endpoint(telemetry.Guard, guards.route))
	register("/witness/{rule}/{digest}", t.endpoint(telemetry.Witness, func(req *http.Request) (entry, bool) {
		witness, ok := witnesses.route(req)
		if req.PathValue("digest") == r.Config.Digest {
			return witness, ok
		}
		return entry{Handler: r.rolloutWitness(req.PathValue("rule"), witness.Handler)}, true
	}))
	register("/observe", t.endpoint(telemetry.Observer, func(*http.Request) (entry, bool) {
		return entry{Handler: r.Observer}, true
	}))
	return func() { t.draining.Store(true) }
}

type byRule map[string]entry

func (b byRule) route(req *http.Request) (entry, bool) {
	e, ok := b[req.PathValue("rule")]
	return e, ok
}

// rolloutWitness serves an entry that was rendered from another config, as happens until an upgrade has replaced
// every pod. The API server calls the witness only for removals that it permits, so each needs a record even if
// this replica's own witness, which may be nil, would make none.
func (r Routes) rolloutWitness(rule string, own admission.Handler) admission.Handler {
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		if own != nil {
			if resp := own.Handle(ctx, req); resp.AuditAnnotations != nil {
				return resp
			}
		}
		old, err := review.Metadata(req.OldObject)
		if err != nil {
			return review.Failed(true, err)
		}
		updated, err := review.Metadata(req.Object)
		if err != nil {
			return review.Failed(true, err)
		}
		record := review.NewRecord(&req, old)
		record.Decision, record.Reason, record.Rule, record.Enforced = policy.Released, reasonRollout, rule, true
		record.Finalizers = slices.DeleteFunc(old.Finalizers, sets.New(updated.Finalizers...).Has)
		if note := updated.Annotations[policy.ReleaseAnnotation]; note != old.Annotations[policy.ReleaseAnnotation] {
			record.Note = note
		}
		r.Recorder.Record(record)
		resp := admission.Allowed("")
		resp.AuditAnnotations = map[string]string{"decision": string(record.Decision), "reason": string(record.Reason)}
		return resp
	})
}
