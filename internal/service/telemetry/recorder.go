package telemetry

import (
	"io"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/edits"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Recorder writes each decision to the audit log, counts it, and hands it on to become an Event.
type Recorder struct {
	out       io.Writer
	errors    *Errors
	events    audit.Recorder
	rules     sets.Set[string]
	decisions *prometheus.CounterVec
	denials   *prometheus.CounterVec
	byHand    *prometheus.CounterVec
	changes   *prometheus.CounterVec
}

// NewRecorder registers the decision counters. out must be safe for concurrent use, and events may be nil.
func NewRecorder(out io.Writer, rules []*policy.Rule, events audit.Recorder, errors *Errors, registry prometheus.Registerer) *Recorder {
	r := &Recorder{
		out: out, errors: errors, events: events, rules: sets.New(deletes.Rule, edits.Rule),
		decisions: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "topology_guard_decisions_total", Help: "Decisions, one for each audit line.",
		}, []string{"rule", "decision", "reason", "enforced", "dry_run"}),
		denials: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "topology_guard_service_account_denials_total",
			Help: "Enforced denials of a ServiceAccount, dry runs aside. A steady rate means that a controller is blocked.",
		}, []string{"rule"}),
		byHand: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "topology_guard_removals_by_hand_total",
			Help: "Removals that went through, and were no controller's: with a stated reason, in a handover, or by a strip.",
		}, []string{"how"}),
		changes: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "topology_guard_cluster_changes_total", Help: "Clusters that were deleted or unprotected, dry runs and moves aside.",
		}, []string{"change"}),
	}
	r.changes.WithLabelValues(string(audit.Deleted))
	r.changes.WithLabelValues(string(audit.Unprotected))
	for _, how := range []string{string(policy.ReasonStated), string(policy.ReasonHandover), strip} {
		r.byHand.WithLabelValues(how)
	}
	// An alert sees the first refusal only if the series is there before it.
	for _, rule := range []string{deletes.Rule, edits.Rule} {
		r.decisions.WithLabelValues(rule, string(policy.Denied), string(deletes.IsProtected), "true", "false")
	}
	for _, rule := range rules {
		r.rules.Insert(rule.Name)
		r.denials.WithLabelValues(rule.Name)
	}
	return r
}

// Record implements audit.Recorder.
func (r *Recorder) Record(record audit.Record) {
	// With a Writer of its own, a line that blocks holds no lock. The Stream keeps the lines apart.
	if err := audit.NewWriter(r.out).Write(record); err != nil {
		r.errors.Report(Audit, err, "record", record)
	}
	rule := record.Rule
	if !r.rules.Has(rule) { // It came from a URL, and labels must stay bounded.
		rule = ""
	}
	r.decisions.WithLabelValues(rule, string(record.Decision), string(record.Reason),
		strconv.FormatBool(record.Enforced), strconv.FormatBool(record.DryRun)).Inc()
	if how := byHand(record); how != "" {
		r.byHand.WithLabelValues(how).Inc()
	}
	if change := deletes.ChangeIn(record); change != "" && !record.DryRun {
		r.changes.WithLabelValues(string(change)).Inc()
	}
	if record.DryRun || !record.Enforced {
		return
	}
	// A controller whose delete came too early is not blocked. It tries again.
	if record.Decision == policy.Denied && users.IsServiceAccount(record.User) && isOnFinalizers(record) {
		r.denials.WithLabelValues(rule).Inc()
	}
	if r.events != nil {
		r.events.Record(record)
	}
}

func isOnFinalizers(r audit.Record) bool { return r.Rule != deletes.Rule && r.Rule != edits.Rule }

const strip = "strip"

// byHand says how a person or a tool has removed a finalizer, if one has.
func byHand(r audit.Record) string {
	switch {
	case r.DryRun, !isOnFinalizers(r):
	case r.Decision == policy.Released && r.Note != "":
		return string(policy.ReasonStated)
	case !review.ByHand(r):
	case r.Decision == policy.Released && r.Reason == policy.ReasonReleaser: // The releasers admit every ServiceAccount.
		return strip
	case r.Decision == policy.Released:
		return string(policy.ReasonHandover)
	case !r.Enforced && (r.Decision == policy.Denied || r.Decision == policy.Restored):
		return strip
	}
	return ""
}
