package answers

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/cases"
)

// To admit a tool would orphan the machines that it strips.
func TestWhyBlamesTheGuardOnlyWhenItHasRefusedTheManager(t *testing.T) {
	for _, tc := range []struct {
		denied     []string
		hasManager bool
		want       string
	}{
		{nil, true, "controller-silent"},
		{[]string{cases.Flux}, true, "controller-silent"},
		{[]string{cases.Flux}, false, "controller-absent"},
		{[]string{cases.Provider, cases.Flux}, true, "guard-refuses"},
	} {
		w := newWorld(t, 1)
		w.deleteCluster(time.Hour)
		for _, user := range tc.denied {
			e := w.event("AcmeMachine/m0", fmt.Sprintf("Kept it in a request by %q (terminating)", user), time.Minute)
			e.Author, e.Reason, e.User = "topology-guard", "FinalizerRemovalDenied", user
		}
		if !tc.hasManager {
			w.managers["acme"].Provider = ""
		}
		s := w.snapshot()
		s.Guard = snapshot.Read(snapshot.Guard{Installed: &metav1.ObjectMeta{Name: "guard"}})
		require.Equal(t, "AcmeMachine/m0 "+tc.want, blockers(firstRound(t, s, byDefault)), tc.denied)
	}
}

func TestTheStepForARefusedManagerMendsTheRuleThatListsItsReleasers(t *testing.T) {
	w := newWorld(t, 1)
	w.remove("Machine", "AcmeMachine")
	set := w.get("MachineSet/set").deleted(time.Hour)
	set.meta.Labels[capi.OwnedLabel] = ""
	set.meta.Finalizers = append(set.meta.Finalizers, capi.MachineSetTopologyFinalizer)
	w.managers["capi"].Account = "other"
	e := w.event("MachineSet/set", fmt.Sprintf("Kept it in a request by %q (terminating)", w.managers["capi"].User()), time.Minute)
	e.Author, e.Reason, e.User = "topology-guard", "FinalizerRemovalDenied", w.managers["capi"].User()
	s := w.snapshot()
	s.Guard = snapshot.Read(snapshot.Guard{Installed: &metav1.ObjectMeta{Name: "guard"}})
	round := firstRound(t, s, byDefault)
	require.Contains(t, round.Diagnosis.Cause(round.Tree.Blockers()[0]).Fix, "Add it to releasers")
}
