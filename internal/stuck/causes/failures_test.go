package causes_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/world"
)

func failing(message string) func(*world.World) {
	return func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Logs("AcmeMachine/m0", message)
	}
}

// networkFails has a live Fargate profile beside the provider's cluster, which is all that is left.
func networkFails(message string) func(*world.World) {
	return func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.Delete(time.Hour, "Cluster", "AcmeCluster")
		w.Add("AWSFargateProfile/batch", "awsfargateprofile."+world.Infrastructure).Spec = "{profileName: batch}"
		w.Logs("AcmeCluster/prod", message)
	}
}

// managedPoolFails has an EKS cluster with one pool, which has been deleted.
func managedPoolFails(w *world.World, message string) {
	w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine", "AcmeCluster")
	cluster := w.Get("Cluster/prod")
	cluster.Spec = "{controlPlaneRef: {kind: AWSManagedControlPlane, name: prod}}"
	w.Add("AWSManagedControlPlane/prod", "awsmanagedcontrolplane.controlplane.cluster.x-k8s.io").OwnedBy(cluster)
	w.Add("AWSManagedMachinePool/pool", "awsmanagedmachinepools."+world.Infrastructure).OwnedBy(cluster).Deleted(time.Hour)
	w.Logs("AWSManagedMachinePool/pool", message)
}

// firstStep comes straight after the evidence.
const firstStep = `ago: .*\n  `

// letGo is the step that ends it, whatever the error's words have suggested.
const letGo = `  Risk \(orphans\).*let the finalizer go.*\n.*release acmemachines\S+/m0 .*--finalizer=acmemachine`

var failureCases = []example{
	{"the machine is gone already", failing("error 404: server m0 could not be found"), "AcmeMachine/m0 controller-failing",
		firstStep + `Safe: Check that these are gone.*: acme://m0:\n(    aws .*\n)+  Risk \(destroys\): Delete by hand.*\n` + letGo},
	{"it says so in other words", failing("Unable to find VM by BIOS UUID m0"), "AcmeMachine/m0 controller-failing",
		firstStep + `Safe: Check that these are gone(?s:.*)` + letGo},
	{"the provider will not delete it", failing("resource is not managed and cannot be deleted"), "AcmeMachine/m0 controller-failing",
		`no retry can help:\n.*\n  Safe: Check that these are gone(?s:.*)` + letGo},
	{"the cloud keeps the last pool of a cluster that is going", func(w *world.World) {
		managedPoolFails(w, "The last node pool can not be deleted from a cluster")
		w.Delete(time.Hour, "Cluster")
	}, "AWSManagedMachinePool/pool controller-failing", `pool first\n  Risk \(orphans\): Let the finalizer go.*\n.*release \S+/pool`},
	{"the cloud keeps the last pool of a cluster that stays", func(w *world.World) {
		managedPoolFails(w, "There has to be at least one system agent pool")
	}, "AWSManagedMachinePool/pool controller-failing", firstStep + "Safe: Add another pool"},
	{"a pool has outlived its managed control plane", func(w *world.World) {
		managedPoolFails(w, `AWSManagedControlPlane "prod" not found`)
		w.Delete(time.Hour, "Cluster")
		w.Remove("AWSManagedControlPlane")
	}, "AWSManagedMachinePool/pool reference-missing", `would make a new cluster:\n(    .*\n)+  Safe: Check that these are gone`},
	{"the provider's own wait times out", failing("failed to delete server m0: context deadline exceeded"), "AcmeMachine/m0 controller-failing",
		firstStep + `Safe: In the cloud, look up acme://m0(?s:.*)` + letGo},
	{"a request times out", failing(`Delete "https://api.test/m0": context deadline exceeded`), "AcmeMachine/m0 controller-failing",
		firstStep + `Safe: The provider gets no usable answer(?s:.*)` + letGo},
	{"the cloud gives only a code", networkFails("expected 204, but got 409 instead"), "AcmeCluster/prod controller-failing",
		firstStep + "Safe: In the cloud, delete or detach whatever still uses the resource that the error names, unless you brought"},
	{"the cloud tells of a lock as a conflict", networkFails("409 Conflict: ScopeLocked: Please remove the lock"),
		"AcmeCluster/prod controller-failing", firstStep + "Safe: In the cloud, look up vpc-1.*clear what the error names"},
	{"Cluster API fails when the provider has finished", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Remove("AcmeMachine")
		w.Event("Machine/m0", `Secret "prod-kubeconfig" not found`, time.Minute).Author = "machine-controller"
	}, "Machine/m0 controller-failing", `beneath it has gone\n  Safe: Check that these are gone.*acme://m0(?s:.*)release machines\S+/m0 .*--finalizer`},
	{"it was never made", func(w *world.World) {
		networkFails(`failed to describe groups in vpc "": InvalidParameterValue`)(w)
		w.Get("AcmeCluster/prod").Spec = "{}"
	}, "AcmeCluster/prod controller-failing", `may ever have been made for it\n  Safe: Check that these are gone.*any resource named after prod`},
	{"what is not found is in Kubernetes", failing(`ConfigMap "settings" not found`), "AcmeMachine/m0 controller-failing", firstStep + "Safe: Create again"},
	{"it has only just said so", func(w *world.World) {
		w.DeleteCluster(time.Minute)
		w.Logs("AcmeMachine/m0", "error 404: server m0 could not be found")
	}, "AcmeMachine/m0 controller-failing", firstStep + "Safe: It tries again by itself"},
	{"the machine is locked", failing("failed: termination protection is on"), "AcmeMachine/m0 controller-failing",
		firstStep + `Safe: In the cloud, look up acme://m0.*clear what the error names.*\n    aws (?s:.*)Safe: Then have its controller try again`},
	{"a volume is attached to the machine", failing("error delete VM m0 since named disk pvc-1 is attached"), "AcmeMachine/m0 controller-failing",
		firstStep + "Safe: In the cloud, delete or detach whatever still uses acme://m0.*Only detach a volume"},
	{"it has nothing in the cloud", func(w *world.World) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		w.AddControlPlane()
		w.Delete(time.Hour, "Cluster", "KubeadmControlPlane")
		w.Logs("KubeadmControlPlane/prod", "failed to read the etcd members")
	}, "KubeadmControlPlane/prod controller-failing", firstStep + "Safe: Mend what the error names"},
	{"a permission is missing", failing("UnauthorizedOperation: TerminateInstances"), "AcmeMachine/m0 controller-failing",
		firstStep + "Safe: Grant its controller's account the permission that the error names. A cloud also denies.*acme://m0:\n    aws "},
	{"the cloud does not answer", failing("dial tcp: lookup api.test: no such host"), "AcmeMachine/m0 controller-failing",
		firstStep + "Safe: The provider gets no usable answer"},
	{"the controller has recovered from a panic", failing("panic: nil map [recovered]"), "AcmeMachine/m0 controller-failing",
		"panics on this very object, so a restart cannot help"},

	{"the cloud's error is on the provider's cluster", func(w *world.World) {
		failing("failed to describe instance by id")(w)
		w.Event("AcmeCluster/prod", `failed to describe instance "m0": OptInRequired`, time.Minute)
		w.Event("AcmeCluster/prod", `failed to describe instance "m01": Blocked`, time.Second)
	}, "AcmeMachine/m0 controller-failing", `failure:\n.*on AcmeCluster/prod.*OptInRequired\n.*by id\n  Safe`},

	{"the network is in use", networkFails("DependencyViolation: vpc-1 has dependencies"), "AcmeCluster/prod controller-failing",
		firstStep + "Safe: In the cloud, delete or detach whatever still uses vpc-1, unless you brought that yourself. It is usually"},
	{"by a live object of the Cluster", networkFails("ResourceInUse: it has Fargate Profiles"), "AcmeCluster/prod live-member",
		firstStep + `Risk \(destroys\).*\n +kubectl delete awsfargateprofiles\S+/batch`},
	{"in an error that also tells of throttling", networkFails("[ResourceInUse: it has Fargate Profiles, Throttling: rate exceeded]"),
		"AcmeCluster/prod live-member", `kubectl delete awsfargateprofiles\S+/batch`},
}

func TestTheFirstStepForEachKindOfFailure(t *testing.T) { try(t, failureCases) }

func TestNoFailureAdvisesLettingGoOfWhatMayStillWait(t *testing.T) {
	for name, arrange := range map[string]func(*world.World) string{
		"a control plane has live machines": func(w *world.World) string {
			w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
			w.AddControlPlane("cp0")
			w.Delete(time.Hour, "Cluster", "KubeadmControlPlane")
			return "KubeadmControlPlane/prod"
		},
		"a kind could not be read": func(w *world.World) string {
			w.DeleteCluster(time.Hour)
			w.Hidden = []string{"Disk"}
			return "AcmeMachine/m0"
		},
	} {
		for _, failure := range []string{"it is locked", "error 404", "not implemented", "panic: nil map"} {
			w := world.New(t, 1)
			w.Logs(arrange(w), failure)
			text, _ := world.Answer(world.FirstRound(t, w.Snapshot(), world.ByDefault))
			require.Contains(t, text, failure, name)
			require.NotRegexp(t, "topology-guard release|Delete by hand", text, name)
		}
	}
}

func TestAdviceToDeleteAMachineByHandSparesItsVolumes(t *testing.T) {
	for failure, step := range map[string]string{
		"it is locked": "delete it there", "error 404": "Delete by hand", "panic: nil map": "Then delete by hand",
	} {
		w := world.New(t, 1)
		failing(failure)(w)
		text, _ := world.Answer(world.FirstRound(t, w.Snapshot(), world.ByDefault))
		require.Regexp(t, step+".*Detach a machine's data volumes first", text)
	}
}
