package answers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/world"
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
		w := world.New(t, 1)
		w.DeleteCluster(time.Hour)
		for _, user := range tc.denied {
			e := w.Event("AcmeMachine/m0", fmt.Sprintf("Kept it in a request by %q (terminating)", user), time.Minute)
			e.Author, e.Reason, e.User = "topology-guard", "FinalizerRemovalDenied", user
		}
		if !tc.hasManager {
			w.Managers["acme"].Provider = ""
		}
		s := w.Snapshot()
		s.Guard = snapshot.Read(snapshot.Guard{Installed: &metav1.ObjectMeta{Name: "guard"}})
		require.Equal(t, "AcmeMachine/m0 "+tc.want, world.Blockers(world.FirstRound(t, s, world.ByDefault)), tc.denied)
	}
}

func TestTheStepForARefusedManagerMendsTheRuleThatListsItsReleasers(t *testing.T) {
	w := world.New(t, 1)
	w.Remove("Machine", "AcmeMachine")
	set := w.Get("MachineSet/set").Deleted(time.Hour)
	set.Meta.Labels[capi.OwnedLabel] = ""
	set.Meta.Finalizers = append(set.Meta.Finalizers, capi.MachineSetTopologyFinalizer)
	w.Managers["capi"].Account = "other"
	e := w.Event("MachineSet/set", fmt.Sprintf("Kept it in a request by %q (terminating)", w.Managers["capi"].User()), time.Minute)
	e.Author, e.Reason, e.User = "topology-guard", "FinalizerRemovalDenied", w.Managers["capi"].User()
	s := w.Snapshot()
	s.Guard = snapshot.Read(snapshot.Guard{Installed: &metav1.ObjectMeta{Name: "guard"}})
	round := world.FirstRound(t, s, world.ByDefault)
	require.Contains(t, round.Diagnosis.Cause(round.Tree.Blockers()[0]).Fix, "Add it to releasers")
}

func TestScanReportsDeleteAnywayOnlyWhereItLetsADeleteThrough(t *testing.T) {
	for value, isOpen := range map[string]bool{"ticket 7": true, "false": false, "REASON": false, "": false} {
		w := world.New(t, 1)
		w.Get("AcmeCluster/prod").Meta.Annotations = map[string]string{capi.AnywayAnnotation: value}
		require.Equal(t, isOpen, strings.Contains(world.Scanned(t, w.Snapshot()), "acmeclusters"), value)
	}
}
