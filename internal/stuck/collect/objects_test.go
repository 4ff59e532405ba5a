package collect

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// A reference passes from a MachineDeployment to its MachineSet, so any other order could miss it and call a template leaked.
func TestTemplatesAreReadFirstAndMachineSetsLast(t *testing.T) {
	kinds := []snapshot.Kind{
		{Type: capi.Type{Group: capi.Group, Resource: "machinesets", Kind: "MachineSet"}},
		{Type: capi.Type{Group: capi.Group, Resource: "machinedeployments", Kind: "MachineDeployment"}},
		{Type: capi.Type{Kind: "NotServed"}, Objects: snapshot.Failed[[]capi.Record](errNotServed)},
		{Type: capi.Type{Resource: "awsmachinetemplates", Kind: "AWSMachineTemplate"}},
	}
	var order []string // Each phase has one kind, so none is read at the same time as another.
	inPhases(kinds, func(_ int, t capi.Type) { order = append(order, t.Kind) })
	require.Equal(t, []string{"AWSMachineTemplate", "MachineDeployment", "MachineSet"}, order)
}

func TestOnlyRelatedObjectsOfOtherKindsAreKept(t *testing.T) {
	record := func(uid, owner types.UID) capi.Record {
		return capi.Record{Meta: metav1.ObjectMeta{Namespace: "team", Name: string(uid), UID: uid, OwnerReferences: []metav1.OwnerReference{{UID: owner, Kind: "Owner"}}}}
	}
	machines := capi.Type{Group: capi.Group, Resource: "machines", Kind: "Machine", Namespaced: true, Role: capi.Own}
	r := &reading{graph: graph.New(&snapshot.Snapshot{Kinds: []snapshot.Kind{{Type: machines, Objects: snapshot.Read([]capi.Record{record("machine", "")})}}})}
	labelled := record("labelled", "")
	labelled.ClusterName = "prod"
	others := []capi.Record{record("child", "machine"), record("grandchild", "child"), record("bystander", "someone-else"), labelled}
	related := r.related([]snapshot.Kind{{Objects: snapshot.Read(others)}})
	require.Equal(t, []types.UID{"child", "grandchild", "labelled"}, sets.List(related))
}
