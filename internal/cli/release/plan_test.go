package release_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/test/world"
)

// never are not released, whatever the flags. Nothing is being deleted to begin with.
var never = []world.Situation{
	{Name: "a control plane that waits for the workers", Arrange: func(w *world.World) {
		w.AddControlPlane().Deleted(world.Day).Says("Deleting=True", "WaitingForWorkersDeletion", "failed to wait", world.Day)
	}, Blockers: "KubeadmControlPlane/prod waits-for-machines"},
	{Name: "a provider's cluster that waits for machines", Arrange: func(w *world.World) {
		w.Delete(world.Day, "AcmeCluster")
		w.Stop("acme", world.Day)
	}, Blockers: "AcmeCluster/prod waits-for-machines"},
	{Name: "a Secret that a provider holds", Arrange: func(w *world.World) {
		w.Subject = "Secret/held"
		w.Add("Secret/held", "acmecluster."+world.Infrastructure).Deleted(world.Day)
		w.Get("AcmeCluster/prod").Spec = "{secretRef: {name: held}}"
	}, Blockers: "Secret/held in-use"},
	{Name: "an identity in use, with the label of a Cluster that is gone", Arrange: func(w *world.World) {
		w.Subject = "AcmeClusterIdentity/prod"
		identity := w.Get(w.Subject).Deleted(world.Day)
		identity.Meta.Finalizers = []string{"identity." + world.Infrastructure}
		identity.Meta.Labels[capi.ClusterNameLabel] = "elsewhere"
	}, Blockers: "AcmeClusterIdentity/prod in-use"},
	{Name: "hidden Machines", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Hidden = append(w.Hidden, "Machine", "AcmeMachine")
	}, Blockers: "MachineSet/set not-read"},
	{Name: "the provider's hidden machines", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Hidden = append(w.Hidden, "AcmeMachine")
	}, Blockers: "Machine/m0 not-read"},
	{Name: "hidden CRDs, and so a provider that is not known", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Hidden = append(w.Hidden, "crds")
	}, Blockers: "Machine/m0 not-read"},
	{Name: "a hidden kind that the provider brings along", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Hidden = append(w.Hidden, "Disk")
	}, Blockers: "AcmeMachine/m0 controller-silent"},
	{Name: "a control plane with a machine of its own, and a stray one", Arrange: func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.AddControlPlane("a")
		w.AddMachine("stray")
		w.Delete(world.Day, "Cluster", "KubeadmControlPlane")
	}, Blockers: "KubeadmControlPlane/prod waits-for-machines"},
	{Name: "a label that names another Cluster than the owner", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Get("AcmeMachine/m0").Meta.Labels[capi.ClusterNameLabel] = "gone"
	}, Blockers: "AcmeMachine/m0 cluster-gone"},
	{Name: "a paused object", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Get("AcmeMachine/m0").Annotated(capi.PausedAnnotation)
	}, Blockers: "AcmeMachine/m0 paused"},
	{Name: "a paused Cluster", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Get("Cluster/prod").Spec = "{paused: true}"
	}, Blockers: "AcmeMachine/m0 cluster-paused"},
	{Name: "a drain", Arrange: func(w *world.World) {
		w.Get("Machine/m0").Deleted(world.Day).Says("Deleting=True", "DrainingNode", "* Pod db/db-0: cannot evict", world.Day)
	}, Blockers: "Machine/m0 drain"},
	{Name: "the control plane's hook", Arrange: func(w *world.World) {
		w.AddControlPlane("a", "b")
		w.Get("Machine/a").Deleted(world.Day).Annotated(world.KCPHook)
	}, Blockers: "Machine/a hook"},
	{Name: "a provider that is down, with its own webhook", Arrange: func(w *world.World) {
		w.DeleteCluster(world.Day)
		w.Stop("acme", world.Day)
		w.AddWebhook("validation.acmemachine."+world.Infrastructure, "acme")
	}, Blockers: "AcmeMachine/m0 controller-not-ready"},
}

func TestWhatIsNeverReleased(t *testing.T) {
	for _, s := range never {
		t.Run(s.Name, func(t *testing.T) {
			w := world.New(t, 1)
			s.Arrange(w)
			require.Equal(t, s.Blockers, world.Blockers(world.FirstRound(t, w.Snapshot(), world.ByDefault)))
			round := world.FirstRound(t, w.Snapshot(), world.Impatient)
			require.Empty(t, round.Unshown)
			require.NotContains(t, why.Text(round.Diagnosis, round.Tree), "topology-guard release")
		})
	}
}

func TestTheClusterOfAnObjectWithNoNamespaceIsNotGuessed(t *testing.T) {
	w := world.New(t, 0)
	w.Subject = "AcmeClusterIdentity/spare"
	w.Add(w.Subject, "identity."+world.Infrastructure).Deleted(time.Minute)
	round := world.FirstRound(t, w.Snapshot(), world.ByDefault)
	require.Equal(t, w.Subject+" in-progress", world.Blockers(round))
	require.Empty(t, round.Unshown)
}

func TestATerminatingChildOfAnyKindIsTheBlocker(t *testing.T) {
	w := world.Arranged(t, world.WithProof[0], world.Day)
	w.Add("Backup/b", "backup.test/keep").OwnedBy(w.Get("AcmeMachine/m0")).Deleted(time.Minute)
	round := world.FirstRound(t, w.Snapshot(), world.ByDefault)
	require.Equal(t, "Backup/b other-finalizer", world.Blockers(round))
	require.Empty(t, round.Unshown)
}
