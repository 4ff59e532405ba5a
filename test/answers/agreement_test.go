package answers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/world"
)

func TestScanLeadsWithTheCauseThatWhyGives(t *testing.T) {
	w := world.New(t, 1)
	w.Remove("Machine", "AcmeMachine")
	set := w.Get("MachineSet/set").Deleted(time.Hour)
	set.Meta.Labels[capi.OwnedLabel] = ""
	set.Meta.Finalizers = append(set.Meta.Finalizers, capi.MachineSetTopologyFinalizer)
	w.Stop("capi", time.Hour)
	round := world.FirstRound(t, w.Snapshot(), world.ByDefault)
	require.Equal(t, "MachineSet/set controller-not-ready", world.Blockers(round))
	_, all := round.Diagnosis.Causes(round.Tree.Blockers()[0])
	require.Greater(t, len(all), 1)
	require.Equal(t, causes.ControllerNotReady, all[0].Reason)
}

func TestAnUnreadKindHoldsAReleaseWhateverItsPlural(t *testing.T) {
	for kind, resource := range map[string]string{"Gateway": "gateways", "Policy": "policies", "Address": "addresses"} {
		w := world.Arranged(t, world.WithProof[0], time.Hour)
		w.Get("AcmeMachine/m0").Spec = "{providerID: 'acme://m0', networkRef: {kind: " + kind + ", name: x}}"
		s := w.Snapshot()
		require.NotEmpty(t, world.FirstRound(t, s, world.ByDefault).Unshown, kind)
		unread := snapshot.Kind{Type: capi.Type{Group: "network.test", Resource: resource, Role: capi.Other}}
		world.Fail(&unread.Objects)
		s.Kinds = append(s.Kinds, unread)
		require.Empty(t, world.FirstRound(t, s, world.ByDefault).Unshown, kind)
	}
}

func TestANamespaceThatCouldNotBeReadIsNeitherInScopeNorOut(t *testing.T) {
	w := world.New(t, 1)
	w.Get("Cluster/prod").Meta.Labels["tier"] = "gold"
	s := w.Snapshot()
	s.Guard = snapshot.Read(snapshot.Guard{Installed: &metav1.ObjectMeta{Name: "guard"}, Config: config.Text{File: `{
		namespaceSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]},
		deletionOrder: {mode: deny}, protection: {selector: {matchLabels: {tier: gold}}}}`}})
	protection := func(s *snapshot.Snapshot) string {
		round := world.FirstRound(t, s, world.ByDefault)
		return round.Diagnosis.Outlook(round.Tree.Root).Protection
	}
	require.Contains(t, protection(s), "It is protected")
	require.Regexp(t, "is not known.*namespace could not be read", protection(world.Hide(s, "namespaces")))
}
