package server

import (
	"context"
	"net/http"
	"strings"

	"golang.org/x/sync/semaphore"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/service/configskew"
	"github.com/topology-guard/topology-guard/internal/service/deletecheck"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/mutate"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/pkg/validate"
)

// Routes are the webhook's endpoints.
type Routes struct {
	Config   *config.Config
	Reviews  validate.AccessReviewer
	Recorder audit.Recorder
	Errors   *telemetry.Errors
	Observer admission.Handler
	Deletes  *deletecheck.Checker
}

// Register hands each path and its handler to register. After drain is called, every answer closes its connection.
func (r Routes) Register(register func(path string, handler http.Handler)) (drain func()) {
	t := &transport{errors: r.Errors, budgets: newBudgets(), turns: semaphore.NewWeighted(readersAtOnce)}
	rules := router{Routes: r, byName: map[string]handlers{}}
	for _, rule := range r.Config.Rules {
		stamp := webhooks.StampOf(rule, r.Config.Digest)
		rules.byName[rule.Name] = handlers{
			rule: rule, stamp: stamp,
			mutator: entry{Handler: mutate.NewWithReviews(rule, r.Reviews, r.Recorder)},
			guard:   entry{Handler: validate.NewGuard(rule, r.Reviews, r.Recorder), mayDeny: stamp.Enforces},
			witness: entry{Handler: configskew.NewWitness(rule, r.Reviews, r.Recorder)},
		}
	}
	register("/mutate/{rule}", t.endpoint(telemetry.Mutate, rules.mutator))
	register("/validate/{rule}", t.endpoint(telemetry.Guard, rules.guard))
	register("/witness/{rule}/{stamp}", t.endpoint(telemetry.Witness, rules.witness))
	register(webhooks.ObserverPath, t.endpoint(telemetry.Observer, always(r.Observer)))
	register(webhooks.DeletesPath+"{route...}", t.endpoint(telemetry.Order, r.deletes))
	register(webhooks.ProbePath, t.endpoint(telemetry.Probe, r.probe))
	return t.pace.drain
}

func (r Routes) deletes(req *http.Request) (entry, bool) {
	route, err := webhooks.ParseRoute(req.URL.Path)
	caller := callerOf(req)
	return entry{Handler: r.Deletes.Handler(route, caller), mayDeny: route.FailsClosed(), queuesFor: caller.Patience() / 3}, err == nil
}

func (r Routes) probe(req *http.Request) (entry, bool) {
	return entry{Handler: admission.HandlerFunc(func(ctx context.Context, _ admission.Request) admission.Response {
		resp := admission.Allowed("").WithWarnings(webhooks.ProbeAnswer + r.Config.Digest)
		if r.Config.DeletionOrder.Mode == deletes.Off {
			return resp
		}
		watched, err := r.Deletes.Probe(ctx, callerOf(req).Patience()/2)
		if err != nil {
			return resp.WithWarnings(webhooks.OrderUnready + text.Line(err.Error(), 400))
		}
		return resp.WithWarnings(webhooks.OrderReady + text.Count(watched, "provider kind"))
	})}, true
}

func always(handler admission.Handler) func(*http.Request) (entry, bool) {
	return func(*http.Request) (entry, bool) { return entry{Handler: handler}, true }
}

// handlers are one rule's handlers, for the webhooks that have its stamp.
type handlers struct {
	rule                    *policy.Rule
	stamp                   webhooks.Stamp
	mutator, guard, witness entry
}

type router struct {
	Routes
	byName map[string]handlers
}

func (r router) mutator(req *http.Request) (entry, bool) {
	own, ok := r.byName[req.PathValue("rule")]
	return own.mutator, ok
}

func (r router) guard(req *http.Request) (entry, bool) {
	name, stampText, _ := strings.Cut(req.PathValue("rule"), ".")
	stamp, ok := webhooks.ParseStamp(stampText)
	if own, known := r.byName[name]; known && stamp == own.stamp {
		return own.guard, ok
	}
	return entry{Handler: admission.HandlerFunc(r.foreign(name, stamp).Guard), mayDeny: stamp.Enforces}, ok
}

func (r router) witness(req *http.Request) (entry, bool) {
	name := req.PathValue("rule")
	stamp, ok := webhooks.ParseStamp(req.PathValue("stamp"))
	if own, known := r.byName[name]; known && stamp == own.stamp {
		return own.witness, ok
	}
	return entry{Handler: admission.HandlerFunc(r.foreign(name, stamp).Witness)}, ok
}

func (r router) foreign(name string, stamp webhooks.Stamp) configskew.Entry {
	return configskew.Entry{Rule: name, Enforces: stamp.Enforces, Own: r.byName[name].rule, Reviews: r.Reviews, Recorder: r.Recorder}
}
