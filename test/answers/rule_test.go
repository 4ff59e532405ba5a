package answers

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

const (
	settle      = 10 * time.Minute
	keysMissing = `failed to create a session: Secret "prod-keys" not found`
	keysRefused = "AuthFailure: the access key could not be validated"
	kcpHook     = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup"
)

var (
	// byDefault are the flags' defaults, and impatient is --stuck-after=0s --settle=0s.
	byDefault = release.Options{Options: evidence.Options{Patience: evidence.DefaultPatience}, Settle: settle}
	impatient = release.Options{Options: evidence.Options{Patience: evidence.StuckAfter(0)}}
)

func firstRound(t testing.TB, s *snapshot.Snapshot, options release.Options) release.Round {
	t.Helper()
	round, err := release.NewPlanner(options).Next(s)
	require.NoError(t, err)
	return round
}

// names returns the objects of some steps, with a space between them.
func names(steps ...[]release.Step) string {
	var all []string
	for _, some := range steps {
		for _, step := range some {
			all = append(all, step.String())
		}
	}
	return strings.Join(all, " ")
}

// blockers returns each blocker and its reason.
func blockers(round release.Round) string {
	var all []string
	for _, b := range why.NewReport(round.Diagnosis, round.Tree).Blockers {
		all = append(all, fmt.Sprintf("%s/%s %s", b.Kind, b.Name, b.Cause.Reason))
	}
	return strings.Join(all, ", ")
}

// situation is a state of the Cluster prod, which has one worker to begin with.
type situation struct {
	name    string
	arrange func(*world)
	// blockers has each, and its reason.
	blockers string
}

// withoutProof are left, unless the user gives a time. All of them began 13 minutes ago.
var withoutProof = []situation{
	{"a passing error", func(w *world) {
		w.get("AcmeMachine/m0").says("InstanceReady=False", "DeletingFailed", "DependencyViolation: it has dependencies", 12*time.Minute)
	}, "AcmeMachine/m0 controller-failing"},
	{"an old Warning", func(w *world) { w.event("AcmeMachine/m0", "failed to create", time.Hour) }, "AcmeMachine/m0 controller-silent"},
	{"someone else's Event", func(w *world) {
		w.event("AcmeMachine/m0", keysRefused, time.Second).Author = "kyverno-admission"
	}, "AcmeMachine/m0 controller-silent"},
	{"a failure domain", func(w *world) {
		w.get("AcmeMachine/m0").says("InstanceReady=False", "Deleting", "leaving failure domain b", time.Minute)
	}, "AcmeMachine/m0 in-progress"},
	{"a timeout that is a setting", func(w *world) {
		w.get("AcmeMachine/m0").says("InstanceReady=False", "Deleting", "shutting down, timeout 5m", time.Minute)
	}, "AcmeMachine/m0 in-progress"},
	{"silence", func(*world) {}, "AcmeMachine/m0 controller-silent"},
	{"a manager that restarts", func(w *world) { w.stop("acme", 5*time.Second) }, "AcmeMachine/m0 controller-not-ready"},
	{"a manager that was scaled to zero for maintenance", func(w *world) { w.stop("acme", day) }, "AcmeMachine/m0 controller-not-ready"},
	{"a sibling that misses a Secret whose name starts alike", func(w *world) {
		w.hidden = append(w.hidden, "Secret")
		w.addMachine("sibling")
		w.logs("AcmeMachine/sibling", `failed to get bootstrap data: Secret "prod-keys-md-0-x" not found`)
	}, "AcmeMachine/m0 controller-silent"},
	{"a sibling that is refused", func(w *world) {
		w.addMachine("sibling")
		w.logs("AcmeMachine/sibling", keysRefused)
	}, "AcmeMachine/m0 credentials-refused"},
	{"a Secret that is gone, and a controller that has gone on since it missed that", func(w *world) {
		w.remove("Secret/prod-keys")
		w.event("AcmeMachine/m0", keysMissing, 5*time.Minute)
		w.works("AcmeMachine/m0", "waiting for the instance to terminate")
	}, "AcmeMachine/m0 credentials-gone"},
	{"a Machine that was forced out, and a kind that may finish all the same", func(w *world) {
		w.remove("Machine", "MachineSet", "MachineDeployment")
	}, "AcmeMachine/m0 owner-gone"},
	{"a manager with no label", func(w *world) { w.managers["acme"].Provider = "" }, "AcmeMachine/m0 controller-absent"},
	{"a Secret that is gone, of which the controller says nothing", func(w *world) {
		w.remove("Secret/prod-keys")
	}, "AcmeMachine/m0 credentials-gone"},
	{"a refusal in another Cluster with the same identity", func(w *world) {
		other := w.add("AcmeCluster/other", "acmecluster."+infrastructure)
		other.spec, other.meta.Labels[capi.ClusterNameLabel] = w.get("AcmeCluster/prod").spec, "other"
		w.event("AcmeCluster/other", keysRefused, time.Second)
	}, "AcmeMachine/m0 controller-silent"},
	{"the cloud's word for a bad key, of an image", func(w *world) {
		w.event("AcmeMachine/m0", "AuthFailure: Not authorized for images", time.Second)
	}, "AcmeMachine/m0 controller-failing"},
	{"a long refusal, in words that are only guessed at", func(w *world) {
		w.provider, w.managers["acme"].Provider = "infrastructure-acme", "infrastructure-acme"
		w.event("AcmeMachine/m0", keysRefused, time.Second)
	}, "AcmeMachine/m0 credentials-refused"},
	{"credentials that are gone, and only a finalizer that may be a stranger's", func(w *world) {
		w.remove("Secret/prod-keys")
		w.logs("AcmeMachine/m0", keysMissing)
		w.get("AcmeMachine/m0").meta.Finalizers = []string{"backup.test/keep"}
	}, "AcmeMachine/m0 credentials-gone"},
	{"a Secret that is back", func(w *world) { w.logs("AcmeMachine/m0", keysMissing) }, "AcmeMachine/m0 controller-failing"},
	{"a long refusal, and then a success", func(w *world) {
		w.event("AcmeCluster/prod", keysRefused, 2*time.Minute)
		success := w.event("AcmeMachine/m0", "terminating the instance", time.Minute)
		success.Warning, success.Reason = false, "Terminating"
	}, "AcmeMachine/m0 controller-failing"},
	{"a login that fails in an outage", func(w *world) {
		w.event("AcmeMachine/m0", "failed to authenticate: dial tcp: i/o timeout", time.Second)
	}, "AcmeMachine/m0 controller-failing"},
	{"a provider's cluster that is gone", func(w *world) { w.remove("AcmeCluster") }, "AcmeMachine/m0 reference-missing"},
	{"a finalizer that nobody claims", func(w *world) {
		w.remove("AcmeMachine")
		w.get("Machine/m0").meta.Finalizers = []string{"backup.test/keep"}
	}, "Machine/m0 other-finalizer"},
}

func arranged(t *testing.T, s situation, since time.Duration) *world {
	w := newWorld(t, 1)
	w.deleteCluster(since)
	s.arrange(w)
	return w
}

// withProof are released if the controller answers each retry as before.
var withProof = []situation{
	{"a Secret that is gone, by the log", func(w *world) {
		w.remove("Secret/prod-keys")
		w.logs("AcmeMachine/m0", keysMissing)
	}, "AcmeMachine/m0 credentials-gone"},
	{"an identity that is gone, by a neighbour's condition", func(w *world) {
		w.remove("AcmeClusterIdentity")
		w.get("AcmeCluster/prod").says("CredentialsReady=False", "Failed", `AcmeClusterIdentity "prod" not found`, time.Hour)
	}, "AcmeMachine/m0 credentials-gone"},
	{"a refusal in a neighbour's Normal Event", func(w *world) {
		w.event("AcmeCluster/prod", keysRefused, time.Second).Warning = false
	}, "AcmeMachine/m0 credentials-refused"},
	{"a Secret that is missed, and that the role may not look up", func(w *world) {
		w.remove("Secret/prod-keys")
		w.logs("AcmeMachine/m0", keysMissing)
		w.hidden = append(w.hidden, "Secret")
	}, "AcmeMachine/m0 credentials-gone"},
	{"a refusal that is only in the log", func(w *world) {
		w.logs("AcmeMachine/m0", "InvalidIdentityToken: No OpenIDConnect provider found")
	}, "AcmeMachine/m0 credentials-refused"},
}

// never are not released, whatever the flags. Nothing is being deleted to begin with.
var never = []situation{
	{"a control plane that waits for the workers", func(w *world) {
		w.addControlPlane().deleted(day).says("Deleting=True", "WaitingForWorkersDeletion", "failed to wait", day)
	}, "KubeadmControlPlane/prod waits-for-machines"},
	{"a provider's cluster that waits for machines", func(w *world) {
		w.delete(day, "AcmeCluster")
		w.stop("acme", day)
	}, "AcmeCluster/prod waits-for-machines"},
	{"a Secret that a provider holds", func(w *world) {
		w.subject = "Secret/held"
		w.add("Secret/held", "acmecluster."+infrastructure).deleted(day)
		w.get("AcmeCluster/prod").spec = "{secretRef: {name: held}}"
	}, "Secret/held in-use"},
	{"an identity in use, with the label of a Cluster that is gone", func(w *world) {
		w.subject = "AcmeClusterIdentity/prod"
		identity := w.get(w.subject).deleted(day)
		identity.meta.Finalizers = []string{"identity." + infrastructure}
		identity.meta.Labels[capi.ClusterNameLabel] = "elsewhere"
	}, "AcmeClusterIdentity/prod in-use"},
	{"hidden Machines", func(w *world) {
		w.deleteCluster(day)
		w.hidden = append(w.hidden, "Machine", "AcmeMachine")
	}, "MachineSet/set not-read"},
	{"the provider's hidden machines", func(w *world) {
		w.deleteCluster(day)
		w.hidden = append(w.hidden, "AcmeMachine")
	}, "Machine/m0 not-read"},
	{"hidden CRDs, and so a provider that is not known", func(w *world) {
		w.deleteCluster(day)
		w.hidden = append(w.hidden, "crds")
	}, "Machine/m0 not-read"},
	{"a hidden kind that the provider brings along", func(w *world) {
		w.deleteCluster(day)
		w.hidden = append(w.hidden, "Disk")
	}, "AcmeMachine/m0 controller-silent"},
	{"a control plane with a machine of its own, and a stray one", func(w *world) {
		w.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.addControlPlane("a")
		w.addMachine("stray")
		w.delete(day, "Cluster", "KubeadmControlPlane")
	}, "KubeadmControlPlane/prod waits-for-machines"},
	{"a label that names another Cluster than the owner", func(w *world) {
		w.deleteCluster(day)
		w.get("AcmeMachine/m0").meta.Labels[capi.ClusterNameLabel] = "gone"
	}, "AcmeMachine/m0 cluster-gone"},
	{"a paused object", func(w *world) {
		w.deleteCluster(day)
		w.get("AcmeMachine/m0").annotated(capi.PausedAnnotation)
	}, "AcmeMachine/m0 paused"},
	{"a paused Cluster", func(w *world) {
		w.deleteCluster(day)
		w.get("Cluster/prod").spec = "{paused: true}"
	}, "AcmeMachine/m0 cluster-paused"},
	{"a drain", func(w *world) {
		w.get("Machine/m0").deleted(day).says("Deleting=True", "DrainingNode", "* Pod db/db-0: cannot evict", day)
	}, "Machine/m0 drain"},
	{"the control plane's hook", func(w *world) {
		w.addControlPlane("a", "b")
		w.get("Machine/a").deleted(day).annotated(kcpHook)
	}, "Machine/a hook"},
	{"a provider that is down, with its own webhook", func(w *world) {
		w.deleteCluster(day)
		w.stop("acme", day)
		w.addWebhook("validation.acmemachine."+infrastructure, "acme")
	}, "AcmeMachine/m0 controller-not-ready"},
}

func TestWhatIsNeverReleased(t *testing.T) {
	for _, s := range never {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld(t, 1)
			s.arrange(w)
			require.Equal(t, s.blockers, blockers(firstRound(t, w.snapshot(), byDefault)))
			round := firstRound(t, w.snapshot(), impatient)
			require.Empty(t, round.Unshown)
			require.NotContains(t, why.Text(round.Diagnosis, round.Tree), "topology-guard release")
		})
	}
}

func TestTheClusterOfAnObjectWithNoNamespaceIsNotGuessed(t *testing.T) {
	w := newWorld(t, 0)
	w.subject = "AcmeClusterIdentity/spare"
	w.add(w.subject, "identity."+infrastructure).deleted(time.Minute)
	round := firstRound(t, w.snapshot(), byDefault)
	require.Equal(t, w.subject+" in-progress", blockers(round))
	require.Empty(t, round.Unshown)
}

func TestATerminatingChildOfAnyKindIsTheBlocker(t *testing.T) {
	w := arranged(t, withProof[0], day)
	w.add("Backup/b", "backup.test/keep").ownedBy(w.get("AcmeMachine/m0")).deleted(time.Minute)
	round := firstRound(t, w.snapshot(), byDefault)
	require.Equal(t, "Backup/b other-finalizer", blockers(round))
	require.Empty(t, round.Unshown)
}
