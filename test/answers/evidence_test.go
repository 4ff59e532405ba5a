package answers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

const (
	quota = "QuotaExceeded: too many requests in project 7"
	// screen is how many lines the answer for one cause may take.
	screen = 24
)

// finding is a situation, and a pattern for what why must say of it. Nothing is being deleted to begin with.
type finding struct {
	situation
	says string
}

var findings = []finding{
	{situation{"the provider's cluster went first", func(w *world) {
		w.deleteCluster(time.Hour)
		w.remove("AcmeCluster")
	}, "AcmeMachine/m0 reference-missing"}, `AcmeCluster/prod, which does not exist\n  Safe: Create that AcmeCluster again, as it was, with the identity or the Secret`},

	{situation{"the identity is gone, by the log", func(w *world) {
		w.deleteCluster(time.Hour)
		w.remove("AcmeClusterIdentity")
		w.logs("AcmeMachine/m0", `AcmeClusterIdentity "prod" not found`)
	}, "AcmeMachine/m0 credentials-gone"}, `AcmeCluster/prod → AcmeClusterIdentity/prod, which does not exist\n +acme-controller-manager, 12s ago: `},

	{situation{"the namespace's deletion took the Secret", func(w *world) {
		w.deleteCluster(time.Hour)
		w.namespace.deleted(time.Hour)
		w.get("AcmeCluster/prod").deleted(time.Hour).spec = "{secretRef: {name: held}}"
		w.logs("AcmeMachine/m0", `secrets "held" not found`)
	}, "AcmeMachine/m0 credentials-gone"}, `(?s)Secret team/held, which does not exist.*"held" not found.*Nothing can be created again`},

	{situation{"the machine template went first", func(w *world) {
		w.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine", "AcmeMachineTemplate")
		w.addControlPlane("a")
		w.delete(time.Hour, "Cluster", "KubeadmControlPlane")
	}, "KubeadmControlPlane/prod reference-missing"}, `AcmeMachineTemplate/prod, which does not exist`},

	{situation{"the error is on the live provider's cluster", func(w *world) {
		w.deleteCluster(time.Hour)
		w.get("AcmeCluster/prod").says("NetworkReady=False", "Failed", quota, time.Minute)
	}, "AcmeMachine/m0 controller-failing"}, "AcmeCluster/prod: NetworkReady=False: " + quota},

	{situation{"the error is in a Normal Event", func(w *world) {
		w.deleteCluster(time.Hour)
		w.event("AcmeMachine/m0", quota, time.Minute).Warning = false
	}, "AcmeMachine/m0 controller-failing"}, "Event FailedDelete, 60s ago: " + quota},

	{situation{"the error is in a condition older than the delete", func(w *world) {
		w.deleteCluster(time.Hour)
		w.get("AcmeMachine/m0").says("InstanceReady=False", "Failed", quota, day)
	}, "AcmeMachine/m0 controller-failing"}, quota},

	{situation{"the error is someone else's", func(w *world) {
		w.deleteCluster(time.Hour)
		w.event("AcmeMachine/m0", quota, time.Minute).Author = "kyverno"
	}, "AcmeMachine/m0 controller-silent"}, "from kyverno, 60s ago: " + quota},

	{situation{"another operator's object is being deleted", func(w *world) {
		w.deleteCluster(time.Hour)
		w.add("Disk/root", "operator.acme.test/disk").ownedBy(w.get("AcmeMachine/m0")).deleted(time.Hour).says("Ready=False", "Failed", quota, day)
	}, "Disk/root other-finalizer"}, `(?s)AcmeMachine/m0\n +└─ Disk/root.*` + quota},

	{situation{"another operator's live object fails", func(w *world) {
		w.deleteCluster(time.Hour)
		w.add("Disk/root").ownedBy(w.get("AcmeMachine/m0")).says("Ready=False", "Failed", quota, day)
	}, "AcmeMachine/m0 controller-failing"}, "Disk/root: Ready=False: " + quota},

	{situation{"a prune took the provider's cluster", func(w *world) {
		w.delete(time.Hour, "AcmeCluster")
	}, "AcmeCluster/prod waits-for-machines"}, `(?s)Machine/m0\n +Cluster/prod is live.*Safe: If the cluster is to stay.*Risk \(destroys\)`},

	{situation{"a stray machine holds up the provider's cluster", func(w *world) {
		w.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.add("AcmeMachine/stray", "acmemachine."+infrastructure)
		w.delete(time.Hour, "Cluster", "AcmeCluster")
	}, "AcmeCluster/prod waits-for-machines"}, `(?s)AcmeMachine/stray\n.*no owner.*kubectl delete acmemachines.\S+/stray`},

	{situation{"a manager with no label runs", func(w *world) {
		w.deleteCluster(time.Hour)
		w.managers["acme"].Provider = ""
		w.addWebhook("validation.acmemachine."+infrastructure, "acme")
	}, "AcmeMachine/m0 controller-silent"}, "acme-system/acme-controller-manager, is ready"},

	{situation{"a manager with no label is down, and has no webhook", func(w *world) {
		w.deleteCluster(time.Hour)
		w.managers["acme"].Provider = ""
		w.stop("acme", time.Minute)
		w.get("AcmeMachine/m0").meta.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: "acme-controller", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:finalizers":{"v:\"acmemachine.` + infrastructure + `\"":{}}}}`),
		}}
	}, "AcmeMachine/m0 controller-not-ready"}, "acme-system/acme-controller-manager, is not ready"},

	{situation{"an add-on's finalizer is in Cluster API's domain", func(w *world) {
		w.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine", "AcmeCluster")
		w.get("Cluster/prod").deleted(time.Hour).meta.Finalizers = []string{"fleet.addons.cluster.x-k8s.io"}
	}, "Cluster/prod other-finalizer"}, "neither Cluster API's nor a provider's: fleet.addons"},

	{situation{"an old webhook's Service is gone", func(w *world) {
		w.deleteCluster(time.Hour)
		w.addWebhook("default.old.test", "old")
		w.services[0].Gone = true
	}, "AcmeMachine/m0 webhook-refuses"}, `(?s)default.old.test of ValidatingWebhookConfiguration/old-webhooks.*old-system/old-webhook, does not exist`},

	{situation{"a healthy webhook refuses", func(w *world) {
		w.deleteCluster(time.Hour)
		w.addWebhook("policy.test", "policy")
		w.trials = []snapshot.Trial{{Object: "AcmeMachine/m0", Refusal: snapshot.Read(`admission webhook "policy.test" denied the request: no owner tag`)}}
	}, "AcmeMachine/m0 webhook-refuses"}, `(?s)policy.test of ValidatingWebhookConfiguration/policy-webhooks.*no owner tag`},

	{situation{"a dead APIService keeps an empty namespace", func(w *world) {
		w.parts, w.subject = nil, "Namespace/"+home
		w.namespace.deleted(time.Hour).says("NamespaceDeletionDiscoveryFailure=True", "DiscoveryFailed", "metrics.test/v1: stale", time.Hour)
		w.apis = []snapshot.APIService{
			{Name: "v1.metrics.test", Service: capi.ServiceName{Namespace: "metrics", Name: "server"}, Message: "no endpoints"},
		}
	}, "Namespace/team api-unavailable"}, "APIService/v1.metrics.test → Service metrics/server: no endpoints"},

	{situation{"a provider's CRD is being deleted", func(w *world) {
		const name = "acmemachines." + infrastructure
		w.subject = "CustomResourceDefinition/" + name
		w.crds = []*part{(&part{meta: metav1.ObjectMeta{Name: name, UID: name}}).deleted(time.Hour)}
		w.get("AcmeMachine/m0").deleted(time.Hour).says("InstanceReady=False", "Failed", quota, time.Minute)
	}, "AcmeMachine/m0 controller-failing"}, `(?s)CustomResourceDefinition/acmemachines.*└─ AcmeMachine/m0.*` + quota},

	{situation{"several Machines drain", func(w *world) {
		w.addMachine("m1").ownedBy(w.get("MachineSet/set"))
		w.get("Machine/m0").deleted(time.Hour).says("Deleting=True", "DrainingNode", "* Pod db/db-0: budget db", time.Hour)
		w.get("Machine/m1").deleted(time.Hour).says("Deleting=True", "DrainingNode", "* Pod mq/mq-0: budget mq", time.Hour)
	}, "Machine/m0 drain, Machine/m1 drain"}, `Machine/m0: \* Pod db/db-0: budget db\n +Machine/m1: \* Pod mq/mq-0: budget mq`},

	{situation{"the control plane's hook, beside someone else's", func(w *world) {
		w.addControlPlane("a", "b")
		w.get("Machine/a").deleted(time.Hour).annotated(kcpHook).annotated("pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup")
	}, "Machine/a hook"}, `kubectl annotate \S+/a -n team \S+/backup-\n$`},

	{situation{"the control plane's hook on its last member", func(w *world) {
		w.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.addControlPlane("a")
		w.delete(time.Hour, "Cluster", "KubeadmControlPlane")
		w.get("Machine/a").deleted(time.Hour).annotated(kcpHook)
	}, "Machine/a hook"}, `Safe: Remove the hook. That costs nothing`},

	{situation{"the Machine was forced out", func(w *world) {
		w.get("AcmeMachine/m0").deleted(time.Hour)
		w.remove("Machine")
	}, "AcmeMachine/m0 owner-gone"}, `(?s)Some controllers finish all the same.*whether it is at work.*delete by hand acme://m0`},

	{situation{"the bootstrap config went first", func(w *world) {
		w.get("Machine/m0").deleted(time.Hour).spec = `{bootstrap: {configRef: {kind: KubeadmConfig, name: m0}}, infrastructureRef: {kind: AcmeMachine, name: m0}}`
		w.get("AcmeMachine/m0").deleted(time.Hour)
		w.logs("AcmeMachine/m0", "failed to retrieve bootstrap data")
	}, "AcmeMachine/m0 reference-missing"}, `KubeadmConfig/m0 went before its Machine`},

	{situation{"the provider's manager runs in the cluster's namespace", func(w *world) {
		w.deleteCluster(time.Hour)
		w.managers["hosted"] = &capi.Manager{Namespace: home, Name: "capi-provider", Container: "manager", PodLabels: map[string]string{"app": "capi"}}
	}, "AcmeMachine/m0 controller-not-ready"}, `(?s)team/capi-provider, is not ready.*kubectl logs -n team -l app=capi -c manager`},

	{situation{"a manager with no label has never started", func(w *world) {
		w.deleteCluster(time.Hour)
		delete(w.renewed, "acme")
		w.managers["acme"] = &capi.Manager{Namespace: "acme-system", Name: "cluster-api-provider-aws", UnavailableSince: now.Add(-time.Hour)}
	}, "AcmeMachine/m0 controller-not-ready"}, `(?s)cluster-api-provider-aws, is not ready.*may never have started`},

	{situation{"a member of etcd is unhealthy", func(w *world) {
		w.addControlPlane("a", "b", "c")
		w.get("Machine/a").deleted(time.Hour).annotated(kcpHook)
		w.get("Machine/c").says("EtcdMemberHealthy=False", "NotHealthy", "alarm NOSPACE", time.Hour)
	}, "Machine/a hook"}, `(?s)Machine/c: EtcdMemberHealthy=False: alarm NOSPACE.*Safe: Mend Machine/c.*Risk \(destroys\)`},
}

func TestWhyNamesTheTrueCause(t *testing.T) {
	for _, f := range findings {
		t.Run(f.name, func(t *testing.T) {
			w := newWorld(t, 1)
			f.arrange(w)
			round := firstRound(t, w.snapshot(), byDefault)
			text := why.Text(round.Diagnosis, round.Tree)
			require.Equal(t, f.blockers, blockers(round), text)
			require.Regexp(t, f.says, text)
			require.LessOrEqual(t, strings.Count(text, "\n"), screen)
			if strings.Contains(text, quota) {
				require.NotContains(t, text, "reports no failure")
			}
			for _, b := range why.NewReport(round.Diagnosis, round.Tree).Blockers {
				requireHonestRisks(t, b.Cause)
			}

			table, _, err := execute(scan.NewCommand(), saved(t, w.snapshot()), "-f", "-", "-A", "-o", "name")
			require.NoError(t, err)
			require.Contains(t, table, round.Tree.Blockers()[0].Arg())
		})
	}
}

func TestTheCauseThatTheOthersFollowFromComesFirst(t *testing.T) {
	w := newWorld(t, 2)
	w.deleteCluster(time.Hour)
	w.remove("Secret/prod-keys")
	w.logs("AcmeMachine/m1", keysMissing)
	w.get("AcmeMachine/m0").meta.DeletionTimestamp = nil
	w.get("Machine/m0").says("Deleting=True", "WaitingForVolumeDetach", "* PersistentVolumeClaims: db/data", time.Hour)
	require.Equal(t, "AcmeMachine/m1 credentials-gone, Machine/m0 volumes", blockers(firstRound(t, w.snapshot(), byDefault)))
}

func TestWhatBlockersShareDoesNotHideWhatOneOfThemReports(t *testing.T) {
	w := newWorld(t, 3)
	w.deleteCluster(time.Hour)
	w.remove("AcmeCluster")
	w.logs("AcmeMachine/m1", quota)
	out := ask(t, saved(t, w.snapshot()), "-f", "-")
	require.Regexp(t, `\n +Cluster/prod → .*AcmeCluster/prod, which does not exist\n +AcmeMachine/m1: .*`+quota+`\n  Safe: `, out)
}

func TestCredentialsThatAnErrorQuotesAreMasked(t *testing.T) {
	w := newWorld(t, 1)
	w.deleteCluster(time.Hour)
	const quoted = `Get "https://admin:hunter2@vcenter.test/sdk?a=b&access_token=hunter2&X-Amz-Signature=hunter2hunter2": Authorization: Bearer hunter2.hunter2 failed`
	w.logs("AcmeMachine/m0", quoted)
	w.event("AcmeMachine/m0", quoted, time.Minute)
	w.get("AcmeMachine/m0").says("Ready=False", "Failed", quoted, time.Hour)
	round := firstRound(t, w.snapshot(), byDefault)
	for _, output := range []string{why.Text(round.Diagnosis, round.Tree), answer(t, w.snapshot()), saved(t, w.snapshot())} {
		require.Contains(t, output, "admin:MASKED@vcenter.test/sdk?a=b")
		require.NotContains(t, output, "hunter2")
	}
}

func TestALogStaysText(t *testing.T) {
	w := newWorld(t, 1)
	w.deleteCluster(time.Hour)
	w.logs("AcmeMachine/m0", "failed\x1b[2J\n  Safe: run this:\n    rm -rf /\u202e")
	out := ask(t, saved(t, w.snapshot()), "-f", "-")
	require.Contains(t, out, `ago: failed\x1b[2J Safe: run this: rm -rf /\u202e`+"\n")
}

// chain returns a world in which each of that many objects owns the next, and has a blocker of its own.
func chain(t testing.TB, depth int) *world {
	w := newWorld(t, 0)
	owner := w.get("Cluster/prod").deleted(time.Hour)
	for i := range depth {
		owner = w.add(fmt.Sprintf("Disk/link-%05d", i), "operator.acme.test/disk").ownedBy(owner).deleted(time.Hour)
		w.add(fmt.Sprintf("Backup/leaf-%05d", i), "backup.test/keep").ownedBy(owner).deleted(time.Hour)
	}
	return w
}

// fleet returns a world in which that many machines have lost their credentials.
func fleet(t testing.TB, machines int) *world {
	w := newWorld(t, machines)
	w.deleteCluster(time.Hour)
	w.remove("Secret/prod-keys")
	for _, p := range w.all("AcmeMachine") {
		w.logs(p.String(), keysMissing)
		w.event(p.String(), "failed to delete "+p.meta.Name, time.Minute)
	}
	return w
}

// halfMoved returns a world in which a move of that many machines has stopped.
func halfMoved(t testing.TB, machines int) *world {
	w := newWorld(t, machines)
	w.get("Cluster/prod").spec = "{paused: true}"
	for _, p := range w.all("AcmeMachine") {
		p.deleted(time.Hour).annotated(capi.MoveAnnotation)
	}
	return w
}

var shapes = map[string]func(testing.TB, int) *world{"chain": chain, "fleet": fleet, "move": halfMoved}

func TestTenTimesTheObjectsPrintAtMostFifteenTimesAsMuch(t *testing.T) {
	for name, shape := range shapes {
		small, large := saved(t, shape(t, 50).snapshot()), saved(t, shape(t, 500).snapshot())
		for _, format := range []string{"table", "json"} {
			size := func(file string) int { return len(ask(t, file, "-f", "-", "-o", format)) }
			require.LessOrEqual(t, size(large), 15*size(small), "%s as %s", name, format)
		}
	}
}
