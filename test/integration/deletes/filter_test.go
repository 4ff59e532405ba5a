package deletes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// The filter and the service are two halves of one table, so this tries each asker on each class, with the service up and down.
func TestWhoIsRefusedEachDeleteOfAProtectedCluster(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	deployer := f.account("deployer", `[{apiGroups: ["", bootstrap.cluster.x-k8s.io, controlplane.cluster.x-k8s.io, ipam.cluster.x-k8s.io, `+infrastructure+`],
		resources: ["*"], verbs: [delete]},
		{apiGroups: [cluster.x-k8s.io], resources: [clusters, machinedeployments, machinesets, machines], verbs: [delete]}]`)
	askers := []client.Client{
		suite.As(t, alice, "system:masters"), suite.As(t, cases.Flux), suite.As(t, users.NamespaceController),
		suite.As(t, users.GarbageCollector), deployer, suite.As(t, cases.Rancher), suite.As(t, plane.Manager, "system:masters"),
	}
	set, emptied := f.Add("MachineSet", "set", ""), f.Add("MachineDeployment", "emptied", "")
	f.patch(emptied, `{"spec":{"replicas":0}}`)
	f.awaitRefusal(f.secret, "is still needed")
	// Each word has an x for each asker who is refused: a person, a tool, the sweeper, the collector, two controllers and a manager.
	rows := []struct {
		obj      client.Object
		up, down string
	}{
		{f.cluster, "xxxxxxx", "xxxxxxx"},
		{f.addControlPlane(), "xxxxxxx", "xxxx..."},
		{f.network, "xxxxxxx", "xxxx..."},
		{f.Add("MachineDeployment", "md", ""), "xxxxxx.", "xxxx..."},
		{emptied, ".......", "......."},
		{set, "xxx....", "xxx...."},
		{f.Add("Machine", "a", "owner=MachineSet/set finalizer=machine.cluster.x-k8s.io"), "..x....", "..x...."},
		{f.Add("Machine", "member", "owner=MachineSet/set label=cluster.x-k8s.io/control-plane"), "xxx....", "xxx...."},
		{f.machine, "xxx....", "xxx...."},
		{f.Add("AcmeMachine", "a", "owner=Machine/a"), "xxxx...", "xxxx..."},
		{f.addMember("bootstrap", "AcmeConfig", "a"), "xxx....", "xxx...."},
		{f.Add("IPAddressClaim", "a", ""), "xxx....", "xxx...."},
		{f.Add("AcmeMachineTemplate", "generated", "label="+plane.OwnedLabel), "xxx....", "xxx...."},
		{f.Add("AcmeMachineTemplate", "written", ""), "..x....", "..x...."},
		{f.addKey(), "xxxx...", "xxxx..."},
		{f.secret, "xxxxxx.", "......."},
		{f.addSecret(f.Name, "unrelated", "Opaque"), ".......", "......."},
		{f.namespace(), "xxxxxx.", "......."},
	}
	refusals := func(obj client.Object) (word string) {
		for _, asker := range askers {
			err := asker.Delete(ctx, obj, client.DryRunAll)
			if err == nil {
				word += "."
				continue
			}
			require.ErrorContains(t, err, `.topology-guard.io"`)
			word += "x"
		}
		return word
	}
	for _, row := range rows {
		before := len(f.Audit())
		assert.Equal(t, row.up, refusals(row.obj), "%s, with the service up", nameOf(row.obj))
		denials := strings.Count(fmt.Sprint(f.Audit()[before:]), " denied ")
		assert.Equal(t, strings.Count(row.up, "x"), denials, "%s: each refusal is logged once", nameOf(row.obj))
	}
	f.Pods[0].Crash()
	for _, row := range rows {
		assert.Equal(t, row.down, refusals(row.obj), "%s, with the service down", nameOf(row.obj))
	}
}

func nameOf(obj client.Object) string {
	return obj.GetObjectKind().GroupVersionKind().Kind + "/" + obj.GetName()
}

// Every installation is shown the delete of a zone, so this one runs alone.
func TestProductsDoTheirOrdinaryWork(t *testing.T) {
	zoneCRD := strings.Replace(plane.ProviderCRD("infrastructure-vsphere", infrastructure, "VSphereDeploymentZone"), "Namespaced", "Cluster", 1)
	require.NoError(t, suite.Shared.ApplyYAML(zoneCRD))
	t.Cleanup(func() { require.NoError(t, suite.Shared.Terminate(plane.Object(zoneCRD))) })
	require.NoError(t, suite.Shared.AwaitCRDs())
	f := newFleet(t)
	product := f.account("product", `[{apiGroups: [""], resources: [secrets], verbs: [delete]},
		{apiGroups: [cluster.x-k8s.io, controlplane.cluster.x-k8s.io, `+infrastructure+`],
		 resources: [clusters, machines, acmecontrolplanes, vspheredeploymentzones], verbs: [delete]}]`)
	only := f.Add("Machine", "only", "label=cluster.x-k8s.io/control-plane finalizer=machine.cluster.x-k8s.io")
	f.patch(only, `{"spec":{"failureDomain":"retired","infrastructureRef":{"kind":"VSphereMachine"}}}`)
	for work, obj := range map[string]client.Object{
		"RKE2 deletes the only control-plane Machine":            only,
		"Cozystack deletes the control plane before the Cluster": f.addControlPlane(),
		"EKS Anywhere deletes a zone that workers are still in":  f.create("{apiVersion: %s/v1beta2, kind: VSphereDeploymentZone, metadata: {name: retired}}", infrastructure),
	} {
		require.ErrorContains(t, try(obj), "is still needed", work)
		require.NoError(t, product.Delete(ctx, obj, client.DryRunAll), work)
	}
}

func TestTheLogNamesTheToolThatDeletesANamespaceOfClusters(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	require.NoError(t, suite.As(t, cases.Flux).Delete(ctx, f.namespace(), client.DryRunAll))
	records := f.Audit()
	last := records[len(records)-1]
	require.Equal(t, []string{"deleted", "Namespace", cases.Flux}, []string{string(last.Decision), last.Kind, last.User})
}
