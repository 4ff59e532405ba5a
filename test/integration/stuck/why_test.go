package stuck

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func deleting(reason, message string) string {
	return fmt.Sprintf(`{"conditions":[{"type":"Deleting","status":"True","reason":%q,"message":%q,"lastTransitionTime":"2026-01-01T00:00:00Z"}]}`, reason, message)
}

func condition(fields string) string {
	return `{"conditions":[{"type":"Ready","status":"False",` + fields + `}]}`
}

func TestEachCause(t *testing.T) {
	t.Parallel()
	const (
		preDrain     = "annotation=pre-drain.delete.hook.machine.cluster.x-k8s.io/a=backup-operator "
		preTerminate = "annotation=pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup "
	)
	for _, tc := range []struct {
		name, kind, words, status string
		// want is the reason, and then a pattern for the rest of the cause.
		want string
		// mends says that its first command does away with the cause.
		mends bool
	}{
		{"a provider is at work", "AcmeMachine", vm, condition(`"reason":"Deleting"`), "in-progress Wait", false},
		{"it fails", "AcmeMachine", vm, plane.NoCredentials, "controller-failing acme-system/acme-controller-manager.*prod-credentials", false},
		{"it fails, in v1beta1", "AcmeMachine", vm, condition(`"reason":"Quota","severity":"Warning"`), "controller-failing Quota", false},
		{"its status has another shape", "AcmeMachine", vm, `{"conditions":"none"}`, "in-progress no failure", false},
		{"it is paused", "AcmeMachine", vm + "annotation=cluster.x-k8s.io/paused", "", "paused unpause", true},
		{"a pre-drain hook", "Machine", machine + preDrain + preTerminate, deleting("WaitingForPreDrainHook", ""), "hook pre-drain.*backup-operator", false},
		{"a pre-terminate hook", "Machine", machine + preDrain + preTerminate, "", "hook kcp-cleanup .owner: its control plane.*destroys", false},
		{"a drain, before a hook", "Machine", machine + preTerminate, deleting("DrainingNode", "* Pod db/db-0: cannot evict"), "drain db/db-0", true},
		{"a volume", "Machine", machine, deleting("WaitingForVolumeDetach", "* PersistentVolumeClaims: db/data"), "volumes db/data", true},
		{"Cluster API fails", "Machine", machine, deleting("InternalError", "Please check controller logs"), "controller-failing capi-system/", false},
		{"an extension", "Cluster", cluster, deleting("WaitingForBeforeDeleteHook", ""), "hook BeforeClusterDelete", true},
		{"a stranger's finalizer", "Machine", "finalizer=backup.test/keep", "", "other-finalizer backup.test/keep was added by the field manager", false},
		{"the garbage collector", "Machine", "finalizer=foregroundDeletion", "", "kubernetes garbage collector", false},
		{"no label", "Machine", "finalizer=" + suite.Finalizer, "", "label-missing Put the label back", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			prepare := healthy
			if tc.kind == "Cluster" {
				prepare = bare
			}
			g := prepare(t)
			g.Add(tc.kind, "prod", going+tc.words, strings.FieldsFunc(tc.status, func(rune) bool { return false })...)
			blockers := ask(t, g, "cluster/prod").Blockers
			if tc.kind == "AcmeMachine" { // Nothing ties it to the Cluster.
				blockers = ask(t, g, "acmemachine/prod").Blockers
			}
			require.Len(t, blockers, 1)
			cause := blockers[0].Cause
			reason, pattern, _ := strings.Cut(tc.want, " ")
			require.EqualValues(t, reason, cause.Reason)
			require.Regexp(t, pattern, fmt.Sprint(cause))
			require.Empty(t, cause.Releasable, "none of these is proof")
			if tc.mends {
				paste(t, cause.Remedies[slices.IndexFunc(cause.Remedies, func(r causes.Remedy) bool { return r.Command != "" })].Command)
				require.NotEqual(t, cause.Reason, ask(t, g, tc.kind+"/prod").Blockers[0].Cause.Reason)
			}
		})
	}
}

func TestAMachineSetThatLostItsOwner(t *testing.T) {
	t.Parallel()
	g := bare(t)
	g.Add("Cluster", "prod", cluster)
	set := g.Add("MachineSet", "set", going+"finalizer="+suite.Finalizer)
	require.Contains(t, ask(t, g, "ms/set").Blockers[0].Cause.Remedies[0].Command, "topology-guard release")
	g.Add("MachineDeployment", "md", "")
	require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"labels":{"cluster.x-k8s.io/deployment-name":"md"}}}`)))
	paste(t, ask(t, g, "ms/set").Blockers[0].Cause.Command)
	require.Equal(t, causes.InProgress, ask(t, g, "md/md").Blockers[0].Cause.Reason)
	require.Equal(t, causes.ControllerSilent, ask(t, g, "md/md", "--stuck-after=0s").Blockers[0].Cause.Reason)
}

func TestAnEventStaysText(t *testing.T) {
	t.Parallel()
	g := healthy(t)
	obj := g.Add("AcmeMachine", "m", going+vm)
	require.NoError(t, suite.Shared.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: "e"}, InvolvedObject: corev1.ObjectReference{Namespace: g.Name, UID: obj.GetUID()},
		Type: "Warning", Reason: "FailedTerminate", Message: "protected\n\x1b[2Jinstance", Source: corev1.EventSource{Component: "acme-controller"},
	}))
	out, _, err := run(t, g, "why", "acmemachine", "m")
	require.NoError(t, err)
	require.Regexp(t, `reports a failure:\n    Event FailedTerminate, \w+ ago: protected \\x1b\[2Jinstance\n`, out)
}

func TestFiftyMachinesAreOneLine(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	g.Add("Cluster", "prod", going+cluster)
	// It waits for the machines, and so do their addresses.
	g.Add("AcmeCluster", "prod", going+"finalizer=acme.test/network owner=Cluster/prod")
	g.Add("MachineDeployment", "md", going+"finalizer=cluster.x-k8s.io/machinedeployment owner=Cluster/prod")
	g.Add("MachineSet", "set", going+"finalizer=cluster.x-k8s.io/machineset owner=MachineDeployment/md")
	for i := range 50 {
		name := fmt.Sprintf("m%02d", i)
		g.Add("Machine", name, going+machine+"owner=MachineSet/set")
		g.Add("AcmeMachine", name, going+vm, plane.NoCredentials) // With no owner, as after a restore.
	}
	g.Add("IPAddressClaim", "m00", going+"finalizer=acme.test/address owner=AcmeMachine/m00")

	out, _, err := run(t, g, "why", "cluster/prod", suite.KubeconfigOf(t, proxy.Config))
	require.NoError(t, err)
	require.Regexp(t, `^Cluster/prod has been deleting for \w+\. It waits for 50 objects\.

Cluster/prod
└─ MachineDeployment/md → MachineSet/set → 50 Machines
   └─ 50 AcmeMachines, such as m00   finalizer acme.test/vm

  Its credentials are gone:
    AcmeCluster/prod → Secret \S+/prod-credentials, which does not exist
    .*InstanceReady=False: Secret "prod-credentials" not found
  Safe: Create that Secret again, as it was. Then have its controller try again at once:
    kubectl \S+ annotate --overwrite acmemachines.\S+ -l cluster.x-k8s.io/cluster-name=prod -n \S+ .*topology-guard.io/retry="\$\(date \+%s\)"
  Risk \(orphans\): Give up on the deletion, if ten minutes of watching bear this out. That orphans acme://m00, acme://m01, acme://m02 and 48 more:
    topology-guard release clusters.cluster.x-k8s.io/prod -n \S+ --blockers --reason=REASON .*
$`, out)
	for _, request := range proxy.Requests("") {
		require.Regexp(t, `^GET |^PATCH .*dryRun=All`, request, "its only write is a dry run")
	}
	for _, request := range proxy.Requests("") {
		if strings.Contains(request, "x-k8s.io/v1beta2/") || strings.Contains(request, "/events") {
			require.Contains(t, request, "/namespaces/"+g.Name+"/")
		}
	}

	names, _, err := run(t, g, "scan", "--stuck-after=0s", "-o", "name", "--exit-code")
	require.ErrorContains(t, err, "exit status 2")
	require.Regexp(t, `^(acmemachines.infrastructure.cluster.x-k8s.io/m\d\d\n){50}$`, names)
	all, _, err := run(t, g, "scan", "--stuck-after=0s", "-o", "json")
	require.NoError(t, err)
	require.Equal(t, 105, strings.Count(all, `"problem": "stuck"`))
}

func TestOwnersInACircleStillHaveABlocker(t *testing.T) {
	t.Parallel()
	g := bare(t)
	first := g.Add("AcmeMachine", "a", going+vm)
	second := g.Add("AcmeMachine", "b", going+vm+"owner=AcmeMachine/a")
	before := first.DeepCopy()
	first.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(second, second.GroupVersionKind())})
	require.NoError(t, suite.Shared.Patch(ctx, first, client.MergeFrom(before)))
	for _, name := range []string{"acmemachine/a", "acmemachine/b", "cluster/prod", "namespace/" + g.Name} {
		require.Len(t, ask(t, g, name).Blockers, 1, name)
	}
}

func TestAProviderThatIsNotThere(t *testing.T) {
	g := healthy(t)
	suite.InstallKind(t, "infrastructure-gone", "infrastructure.cluster.x-k8s.io", "GoneMachine")
	g.Add("GoneMachine", "m", going+vm)
	require.Equal(t, causes.ControllerAbsent, ask(t, g, "gonemachine/m").Blockers[0].Cause.Reason)
	_, _, err := run(t, g, "release", "gonemachine/m", "--finalizer=*", "--reason=test")
	require.NoError(t, err)
}

func TestItConnectsWithKubectlsFlags(t *testing.T) {
	t.Parallel()
	g, config := bare(t), suite.Shared.Config
	g.Add("AcmeMachine", "m", going+vm)
	out, _, err := run(t, g, "why", "acmemachine/m", "--kubeconfig=/dev/null", "-s", config.Host, "--token", config.BearerToken,
		"--certificate-authority", suite.WriteFile(t, string(config.CAData)), "--tls-server-name=127.0.0.1", "--cache-dir=/nowhere", "--disable-compression")
	require.NoError(t, err)
	require.Contains(t, out, "--server="+config.Host)
	require.NotContains(t, out, config.BearerToken)
}
