package causes_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/world"
)

func cloudOperatorIsDenied(w *world.World) {
	w.DeleteCluster(time.Hour)
	disk := w.Add("Disk/root", "operator.acme.test/disk").OwnedBy(w.Get("AcmeMachine/m0")).Deleted(time.Hour)
	disk.Says("Ready=False", "Failed", "403 Forbidden", time.Minute)
	disk.Spec = "{providerID: 'acme://disk-1'}"
}

var strangerCases = []example{
	{"another operator's object is being deleted", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Add("Disk/root", "operator.acme.test/disk").OwnedBy(w.Get("AcmeMachine/m0")).Deleted(time.Hour).Says("Ready=False", "Failed", world.Quota, world.Day)
	}, "Disk/root other-finalizer", `(?s)AcmeMachine/m0\n +└─ Disk/root.*` + world.Quota},

	{"a cloud operator is denied", cloudOperatorIsDenied, "Disk/root other-finalizer",
		`Safe: Grant its controller's account the permission.*disk-1(?s:.*)release disks\S+/root .*--finalizer=operator.acme.test/disk`},

	{"a cloud operator is denied what went with its owner", func(w *world.World) {
		cloudOperatorIsDenied(w)
		w.Remove("AcmeMachine")
		w.Subject = "Disk/root"
	}, "Disk/root other-finalizer", `is gone\n  Safe: Check that these are gone.*disk-1`},

	{"an add-on has kept its finalizer for hours", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine", "AcmeCluster")
		w.Get("Cluster/prod").Deleted(world.Day).Meta.Finalizers = []string{"acme.test/register"}
	}, "Cluster/prod other-finalizer", `Safe: It has had hours.*\n  Risk \(orphans\): Then let.*\n.*--finalizer=acme.test/register`},

	{"an add-on's finalizer is in Cluster API's domain", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine", "AcmeCluster")
		w.Get("Cluster/prod").Deleted(time.Hour).Meta.Finalizers = []string{"fleet.addons.cluster.x-k8s.io"}
	}, "Cluster/prod other-finalizer", "neither Cluster API's nor a provider's: fleet.addons"},
}

func TestStrangerCauses(t *testing.T) { try(t, strangerCases) }

func TestFilesAdviseLettingAStrangerGoOnlyIfItSaysWhatFails(t *testing.T) {
	w := world.New(t, 1)
	w.Subject = "Disk/root"
	disk := w.Add("Disk/root", "operator.acme.test/disk").Deleted(world.Day)
	fromFiles := func() string {
		files := w.Snapshot()
		files.Dump = true
		text, _ := world.Answer(world.FirstRound(t, files, world.ByDefault))
		return text
	}
	require.Contains(t, fromFiles(), "A webhook may be refusing")
	require.NotContains(t, fromFiles(), "--finalizer=")

	disk.Says("Ready=False", "Failed", "failed to delete PVCs: EOF", time.Hour)
	require.Regexp(t, `Safe: It has had hours(?s:.*)--finalizer=operator.acme.test/disk`, fromFiles())
}
