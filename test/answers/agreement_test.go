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
)

func TestScanLeadsWithTheCauseThatWhyGives(t *testing.T) {
	w := newWorld(t, 1)
	w.remove("Machine", "AcmeMachine")
	set := w.get("MachineSet/set").deleted(time.Hour)
	set.meta.Labels[capi.OwnedLabel] = ""
	set.meta.Finalizers = append(set.meta.Finalizers, capi.MachineSetTopologyFinalizer)
	w.stop("capi", time.Hour)
	round := firstRound(t, w.snapshot(), byDefault)
	require.Equal(t, "MachineSet/set controller-not-ready", blockers(round))
	_, all := round.Diagnosis.Causes(round.Tree.Blockers()[0])
	require.Greater(t, len(all), 1)
	require.Equal(t, causes.ControllerNotReady, all[0].Reason)
}

func TestAnUnreadKindHoldsAReleaseWhateverItsPlural(t *testing.T) {
	for kind, resource := range map[string]string{"Gateway": "gateways", "Policy": "policies", "Address": "addresses"} {
		w := arranged(t, withProof[0], time.Hour)
		w.get("AcmeMachine/m0").spec = "{providerID: 'acme://m0', networkRef: {kind: " + kind + ", name: x}}"
		s := w.snapshot()
		require.NotEmpty(t, firstRound(t, s, byDefault).Unshown, kind)
		unread := snapshot.Kind{Type: capi.Type{Group: "network.test", Resource: resource, Role: capi.Other}}
		fail(&unread.Objects)
		s.Kinds = append(s.Kinds, unread)
		require.Empty(t, firstRound(t, s, byDefault).Unshown, kind)
	}
}

func TestANamespaceThatCouldNotBeReadIsNeitherInScopeNorOut(t *testing.T) {
	w := newWorld(t, 1)
	w.get("Cluster/prod").meta.Labels["tier"] = "gold"
	s := w.snapshot()
	s.Guard = snapshot.Read(snapshot.Guard{Installed: &metav1.ObjectMeta{Name: "guard"}, Config: config.Text{File: `{
		namespaceSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]},
		deletionOrder: {mode: deny}, protection: {selector: {matchLabels: {tier: gold}}}}`}})
	protection := func(s *snapshot.Snapshot) string {
		round := firstRound(t, s, byDefault)
		return round.Diagnosis.Outlook(round.Tree.Root).Protection
	}
	require.Contains(t, protection(s), "It is protected")
	require.Regexp(t, "is not known.*namespace could not be read", protection(hide(s, "namespaces")))
}
