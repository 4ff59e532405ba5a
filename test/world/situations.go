package world

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// The default watch, and what providers say and set.
const (
	Settle      = 10 * time.Minute
	KeysMissing = `failed to create a session: Secret "prod-keys" not found`
	KeysRefused = "AuthFailure: the access key could not be validated"
	KCPHook     = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup"
)

// ByDefault are the flags' defaults, and Impatient is --stuck-after=0s --settle=0s.
var (
	ByDefault = release.Options{Options: evidence.Options{Patience: evidence.DefaultPatience}, Settle: Settle}
	Impatient = release.Options{Options: evidence.Options{Patience: evidence.StuckAfter(0)}}
)

// FirstRound is what release --blockers makes of its first reading.
func FirstRound(t testing.TB, s *snapshot.Snapshot, options release.Options) release.Round {
	t.Helper()
	round, err := release.NewPlanner(options).Next(s)
	require.NoError(t, err)
	return round
}

// Names returns the objects of some steps, with a space between them.
func Names(steps ...[]release.Step) string {
	var all []string
	for _, some := range steps {
		for _, step := range some {
			all = append(all, step.String())
		}
	}
	return strings.Join(all, " ")
}

// Blockers returns each blocker and its reason.
func Blockers(round release.Round) string {
	var all []string
	for _, b := range why.NewReport(round.Diagnosis, round.Tree).Blockers {
		all = append(all, fmt.Sprintf("%s/%s %s", b.Kind, b.Name, b.Cause.Reason))
	}
	return strings.Join(all, ", ")
}

// Situation is a state of the Cluster prod, which has one worker to begin with.
type Situation struct {
	Name    string
	Arrange func(*World)
	// Blockers has each, and its reason.
	Blockers string
}

// WithoutProof are left, unless the user gives a time. All of them began 13 minutes ago.
var WithoutProof = []Situation{
	{"a passing error", func(w *World) {
		w.Get("AcmeMachine/m0").Says("InstanceReady=False", "DeletingFailed", "DependencyViolation: it has dependencies", 12*time.Minute)
	}, "AcmeMachine/m0 controller-failing"},
	{"an old Warning", func(w *World) { w.Event("AcmeMachine/m0", "failed to create", time.Hour) }, "AcmeMachine/m0 controller-silent"},
	{"someone else's Event", func(w *World) {
		w.Event("AcmeMachine/m0", KeysRefused, time.Second).Author = "kyverno-admission"
	}, "AcmeMachine/m0 controller-silent"},
	{"a failure domain", func(w *World) {
		w.Get("AcmeMachine/m0").Says("InstanceReady=False", "Deleting", "leaving failure domain b", time.Minute)
	}, "AcmeMachine/m0 in-progress"},
	{"a timeout that is a setting", func(w *World) {
		w.Get("AcmeMachine/m0").Says("InstanceReady=False", "Deleting", "shutting down, timeout 5m", time.Minute)
	}, "AcmeMachine/m0 in-progress"},
	{"silence", func(*World) {}, "AcmeMachine/m0 controller-silent"},
	{"a manager that restarts", func(w *World) { w.Stop("acme", 5*time.Second) }, "AcmeMachine/m0 controller-not-ready"},
	{"a manager that was scaled to zero for maintenance", func(w *World) { w.Stop("acme", Day) }, "AcmeMachine/m0 controller-not-ready"},
	{"a sibling that misses a Secret whose name starts alike", func(w *World) {
		w.Hidden = append(w.Hidden, "Secret")
		w.AddMachine("sibling")
		w.Logs("AcmeMachine/sibling", `failed to get bootstrap data: Secret "prod-keys-md-0-x" not found`)
	}, "AcmeMachine/m0 controller-silent"},
	{"a sibling that is refused", func(w *World) {
		w.AddMachine("sibling")
		w.Logs("AcmeMachine/sibling", KeysRefused)
	}, "AcmeMachine/m0 credentials-refused"},
	{"a Secret that is gone, and a controller that has gone on since it missed that", func(w *World) {
		w.Remove("Secret/prod-keys")
		w.Event("AcmeMachine/m0", KeysMissing, 5*time.Minute)
		w.Works("AcmeMachine/m0", "waiting for the instance to terminate")
	}, "AcmeMachine/m0 credentials-gone"},
	{"a Machine that was forced out, and a kind that may finish all the same", func(w *World) {
		w.Remove("Machine", "MachineSet", "MachineDeployment")
	}, "AcmeMachine/m0 owner-gone"},
	{"a manager with no label", func(w *World) { w.Managers["acme"].Provider = "" }, "AcmeMachine/m0 controller-absent"},
	{"a Secret that is gone, of which the controller says nothing", func(w *World) {
		w.Remove("Secret/prod-keys")
	}, "AcmeMachine/m0 credentials-gone"},
	{"a refusal in another Cluster with the same identity", func(w *World) {
		other := w.Add("AcmeCluster/other", "acmecluster."+Infrastructure)
		other.Spec, other.Meta.Labels[capi.ClusterNameLabel] = w.Get("AcmeCluster/prod").Spec, "other"
		w.Event("AcmeCluster/other", KeysRefused, time.Second)
	}, "AcmeMachine/m0 controller-silent"},
	{"the cloud's word for a bad key, of an image", func(w *World) {
		w.Event("AcmeMachine/m0", "AuthFailure: Not authorized for images", time.Second)
	}, "AcmeMachine/m0 controller-failing"},
	{"a long refusal, in words that are only guessed at", func(w *World) {
		w.Provider, w.Managers["acme"].Provider = "infrastructure-acme", "infrastructure-acme"
		w.Event("AcmeMachine/m0", KeysRefused, time.Second)
	}, "AcmeMachine/m0 credentials-refused"},
	{"credentials that are gone, and only a finalizer that may be a stranger's", func(w *World) {
		w.Remove("Secret/prod-keys")
		w.Logs("AcmeMachine/m0", KeysMissing)
		w.Get("AcmeMachine/m0").Meta.Finalizers = []string{"backup.test/keep"}
	}, "AcmeMachine/m0 credentials-gone"},
	{"a Secret that is back", func(w *World) { w.Logs("AcmeMachine/m0", KeysMissing) }, "AcmeMachine/m0 controller-failing"},
	{"a long refusal, and then a success", func(w *World) {
		w.Event("AcmeCluster/prod", KeysRefused, 2*time.Minute)
		success := w.Event("AcmeMachine/m0", "terminating the instance", time.Minute)
		success.Warning, success.Reason = false, "Terminating"
	}, "AcmeMachine/m0 controller-failing"},
	{"a login that fails in an outage", func(w *World) {
		w.Event("AcmeMachine/m0", "failed to authenticate: dial tcp: i/o timeout", time.Second)
	}, "AcmeMachine/m0 controller-failing"},
	{"a provider's cluster that is gone", func(w *World) { w.Remove("AcmeCluster") }, "AcmeMachine/m0 reference-missing"},
	{"a finalizer that nobody claims", func(w *World) {
		w.Remove("AcmeMachine")
		w.Get("Machine/m0").Meta.Finalizers = []string{"backup.test/keep"}
	}, "Machine/m0 other-finalizer"},
}

// Arranged returns a Cluster that was deleted that long ago, and is now in the situation.
func Arranged(t *testing.T, s Situation, since time.Duration) *World {
	w := New(t, 1)
	w.DeleteCluster(since)
	s.Arrange(w)
	return w
}

// WithProof are released if the controller answers each retry as before.
var WithProof = []Situation{
	{"a Secret that is gone, by the log", func(w *World) {
		w.Remove("Secret/prod-keys")
		w.Logs("AcmeMachine/m0", KeysMissing)
	}, "AcmeMachine/m0 credentials-gone"},
	{"an identity that is gone, by a neighbour's condition", func(w *World) {
		w.Remove("AcmeClusterIdentity")
		w.Get("AcmeCluster/prod").Says("CredentialsReady=False", "Failed", `AcmeClusterIdentity "prod" not found`, time.Hour)
	}, "AcmeMachine/m0 credentials-gone"},
	{"a refusal in a neighbour's Normal Event", func(w *World) {
		w.Event("AcmeCluster/prod", KeysRefused, time.Second).Warning = false
	}, "AcmeMachine/m0 credentials-refused"},
	{"a Secret that is missed, and that the role may not look up", func(w *World) {
		w.Remove("Secret/prod-keys")
		w.Logs("AcmeMachine/m0", KeysMissing)
		w.Hidden = append(w.Hidden, "Secret")
	}, "AcmeMachine/m0 credentials-gone"},
	{"a refusal that is only in the log", func(w *World) {
		w.Logs("AcmeMachine/m0", "InvalidIdentityToken: No OpenIDConnect provider found")
	}, "AcmeMachine/m0 credentials-refused"},
}

// Quota is an error that says nothing of credentials.
const Quota = "QuotaExceeded: too many requests in project 7"
