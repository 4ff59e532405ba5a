package suite

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
)

// Stage is a way to deploy the chart, and to run its pods. A change returns when the pods have been replaced.
type Stage interface {
	// Set changes values, each written as for --set, and keeps the others.
	Set(values ...string)
	// Rollback undoes the last Set.
	Rollback()
	// Test runs helm test, or doctor where there is no release, and requires that it passes.
	Test()
	// Addresses are the webhook ports of the pods, which have been told of a renewed certificate.
	Addresses() []string
	DeletePod()
	Uninstall() error
}

const coreFinalizer = "cluster.x-k8s.io/machineset"

// Tour takes an installation that has a ready replica through every kind of change, under the stream, and uninstalls it.
func Tour(t *testing.T, s *Stream, stage Stage) {
	step := func(name string, do func()) {
		t.Helper()
		t.Log(name)
		do()
		s.Await()
		require.Empty(t, s.TakeFailures(), "strips failed during: %s", name)
	}
	// kept returns the finalizers that survive a strip of a new object.
	kept := func() []string {
		t.Helper()
		set := s.MachineSet(Finalizer, coreFinalizer, "test.io/mine")
		require.NoError(t, s.Plane.Patch(ctx, set, Strip, client.DryRunAll))
		return slices.Sorted(slices.Values(set.GetFinalizers()))
	}
	change := func(name string, do func(), want ...string) {
		t.Helper()
		step(name, do)
		require.Equal(t, want, kept(), "after: %s", name)
	}
	set := func(values ...string) func() { return func() { stage.Set(values...) } }

	step("helm test", stage.Test)
	step("a certificate renewal", func() {
		renewed := s.Renew()
		for _, address := range stage.Addresses() {
			s.AwaitServed(address, renewed)
		}
	})
	step("a deleted pod", stage.DeletePod)

	s.DryRun(true)
	change("restore to audit", set("mode=audit"))
	step("helm test in audit", stage.Test)
	change("audit to restore", set("mode=restore"), coreFinalizer, Finalizer, "test.io/mine")
	s.DryRun(false)

	change("one rule audited", set("rules.cluster-api.mode=audit"), Finalizer)
	change("a shipped rule on, and a new one", set("rules.machinesets-core.enabled=true",
		"rules.mine.group=cluster.x-k8s.io", "rules.mine.resource=machinesets", "rules.mine.finalizers={test.io/mine}",
		"rules.mine.handover.annotation="+plane.MoveAnnotation, "rules.mine.handover.requires.verb=delete",
		"rules.mine.handover.requires.group=cluster.x-k8s.io", "rules.mine.handover.requires.resource=clusters",
	), coreFinalizer, Finalizer, "test.io/mine")
	change("rules and the observer off", set("rules.machinesets-core.enabled=false", "rules.mine.enabled=false",
		"rules.machinedeployments=null", "expectations.enabled=false"), Finalizer)
	change("a rollback", stage.Rollback, coreFinalizer, Finalizer, "test.io/mine")
	step("helm test after it all", stage.Test)
	s.Check(Never)

	// Strips are meant to work after an uninstall, so only updates go on through it.
	t.Log("uninstall")
	probe, done := s.MachineSet(Finalizer), make(chan error, 1)
	go func() { done <- stage.Uninstall() }()
	AwaitEqual(t, 1, func() int {
		require.NoError(t, s.Plane.Patch(ctx, probe, Merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, Serial.Add(1)))))
		return len(done)
	})
	require.NoError(t, <-done)
	for _, configuration := range Configurations(s.Name) {
		require.True(t, apierrors.IsNotFound(s.Plane.Get(ctx, client.ObjectKeyFromObject(configuration), configuration)))
	}
	require.NoError(t, s.Plane.AwaitWebhooks())
	require.NoError(t, s.Plane.Patch(ctx, probe, Strip))
	require.Empty(t, probe.GetFinalizers())
}

// SetFlags returns --set before each value.
func SetFlags(values ...string) (flags []string) {
	for _, value := range values {
		flags = append(flags, "--set", value)
	}
	return flags
}
