package causes_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/test/world"
)

var controllerCases = []example{
	{"the error is on the live provider's cluster", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Get("AcmeCluster/prod").Says("NetworkReady=False", "Failed", world.Quota, time.Minute)
	}, "AcmeMachine/m0 controller-failing", "AcmeCluster/prod: NetworkReady=False: " + world.Quota},

	{"the error is in a Normal Event", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Event("AcmeMachine/m0", world.Quota, time.Minute).Warning = false
	}, "AcmeMachine/m0 controller-failing", "Event FailedDelete, 60s ago: " + world.Quota},

	{"the error is in a condition older than the delete", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Get("AcmeMachine/m0").Says("InstanceReady=False", "Failed", world.Quota, world.Day)
	}, "AcmeMachine/m0 controller-failing", world.Quota},

	{"the error is someone else's", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Event("AcmeMachine/m0", world.Quota, time.Minute).Author = "kyverno"
	}, "AcmeMachine/m0 controller-silent", "from kyverno, 60s ago: " + world.Quota},

	{"another operator's live object fails", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Add("Disk/root").OwnedBy(w.Get("AcmeMachine/m0")).Says("Ready=False", "Failed", world.Quota, world.Day)
	}, "AcmeMachine/m0 controller-failing", "Disk/root: Ready=False: " + world.Quota},

	{"a manager with no label runs", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Managers["acme"].Provider = ""
		w.AddWebhook("validation.acmemachine."+world.Infrastructure, "acme")
	}, "AcmeMachine/m0 controller-silent", "acme-system/acme-controller-manager, is ready"},

	{"a manager with no label is down, and has no webhook", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Managers["acme"].Provider = ""
		w.Stop("acme", time.Minute)
		w.Get("AcmeMachine/m0").Meta.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: "acme-controller", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:finalizers":{"v:\"acmemachine.` + world.Infrastructure + `\"":{}}}}`),
		}}
	}, "AcmeMachine/m0 controller-not-ready", "acme-system/acme-controller-manager, is not ready"},

	{"a provider's CRD is being deleted", func(w *world.World) {
		const name = "acmemachines." + world.Infrastructure
		w.Subject = "CustomResourceDefinition/" + name
		w.CRDs = []*world.Part{(&world.Part{Meta: metav1.ObjectMeta{Name: name, UID: name}}).Deleted(time.Hour)}
		w.Get("AcmeMachine/m0").Deleted(time.Hour).Says("InstanceReady=False", "Failed", world.Quota, time.Minute)
	}, "AcmeMachine/m0 controller-failing", `(?s)CustomResourceDefinition/acmemachines.*└─ AcmeMachine/m0.*` + world.Quota},

	{"the provider's manager runs in the cluster's namespace", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Managers["hosted"] = &capi.Manager{Namespace: world.Home, Name: "capi-provider", Container: "manager", PodLabels: map[string]string{"app": "capi"}}
	}, "AcmeMachine/m0 controller-not-ready", `(?s)team/capi-provider, is not ready.*kubectl logs -n team -l app=capi -c manager`},

	{"a manager with no label has never started", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		delete(w.Renewed, "acme")
		w.Managers["acme"] = &capi.Manager{Namespace: "acme-system", Name: "cluster-api-provider-aws", UnavailableSince: world.Now.Add(-time.Hour)}
	}, "AcmeMachine/m0 controller-not-ready", `(?s)cluster-api-provider-aws, is not ready.*may never have started`},

	{"a drain waits for a manager that is down", func(w *world.World) {
		w.Get("Machine/m0").Deleted(time.Hour).Says("Deleting=True", "DrainingNode", "* Pod db/db-0", time.Hour)
		w.Stop("capi", time.Hour)
	}, "Machine/m0 controller-not-ready", "release --blockers leaves it, as it also has the cause drain"},
	{"the provider is not installed", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Managers["acme"].Provider = ""
	}, "AcmeMachine/m0 controller-absent", "install that provider again"},
	{"a provider has been silent for hours, since its pool went", func(w *world.World) {
		machine := w.Get("AcmeMachine/m0").Deleted(3 * time.Hour)
		machine.Meta.OwnerReferences = nil
		machine.OwnedBy(w.Get("MachineSet/set"))
		w.Remove("Machine", "MachineSet")
		w.Subject = "AcmeMachine/m0"
	}, "AcmeMachine/m0 controller-silent", `is gone\n  Safe: Check that these are gone(?s:.*)` + letGo},
	{"a provider has been silent for hours", func(w *world.World) {
		w.DeleteCluster(3 * time.Hour)
	}, "AcmeMachine/m0 controller-silent", `finished.\n  Safe: Check that these are gone.*acme://m0(?s:.*)` + letGo},
	{"a provider has kept a template for hours", func(w *world.World) {
		w.Add("AcmeMachineTemplate/old", "acmemachinetemplate."+world.Infrastructure).Deleted(3 * time.Hour)
		w.Subject = "AcmeMachineTemplate/old"
	}, "AcmeMachineTemplate/old controller-silent", `Safe: Check that no machine.*\n.*\n  Risk \(skips\).*\n.*release \S+/old .*--finalizer`},
	{"the deletion is young", func(w *world.World) {
		w.DeleteCluster(time.Minute)
	}, "AcmeMachine/m0 in-progress", "Safe: Wait"},
}

func TestControllerCauses(t *testing.T) { try(t, controllerCases) }

func TestSilenceIsNotBlamedOnAControllerThatMayNotRun(t *testing.T) {
	w := world.New(t, 1)
	w.DeleteCluster(3 * time.Hour)
	text, _ := world.Answer(world.FirstRound(t, world.Hide(w.Snapshot(), "managers"), world.ByDefault))
	require.Regexp(t, `finished.\n  Safe: Check that its controller is installed`, text)
}
