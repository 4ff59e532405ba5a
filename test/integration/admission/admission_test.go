package admission

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestOneInstallation(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill)

	t.Run("an ordinary write makes no call, and a restore makes one", func(t *testing.T) {
		set := g.MachineSet(suite.Finalizer, "test.io/other")
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"spec":{"replicas":5},"metadata":{"labels":{"`+plane.OwnedLabel+`":"x"}}}`)))
		require.NoError(t, suite.Shared.Status().Patch(ctx, set, suite.Merge(`{"status":{"replicas":5},"metadata":{"finalizers":null}}`)))
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"finalizers":["test.io/more","`+suite.Finalizer+`","test.io/other"]}}`)))
		require.Zero(t, g.Metric(suite.Calls))
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"finalizers":["test.io/more","test.io/other"]}}`)))
		g.AwaitMetric(1, suite.Calls, "mutate")
		require.Equal(t, 1, g.Metric(suite.Calls))
	})

	t.Run("a field manager applies with the finalizer and then without", func(t *testing.T) {
		for namespace, kept := range map[string]bool{"default": false, g.Name: true} { // The first is unguarded.
			name := suite.Unique("applied")
			require.NoError(t, apply(suite.Shared, suite.Variants[0].Object(namespace, name, "owned ours", 1)))
			first, second := suite.Variants[0].Object(namespace, name, "owned", 1), suite.Variants[0].Object(namespace, name, "owned", 1)
			require.NoError(t, apply(suite.Shared, first))
			require.NoError(t, apply(suite.Shared, second))
			require.Equal(t, kept, slices.Contains(second.GetFinalizers(), suite.Finalizer))
			require.Equal(t, first.GetResourceVersion(), second.GetResourceVersion(), "the applier and the guard do not fight")
		}
	})

	t.Run("the commands in a denial work", func(t *testing.T) {
		for _, program := range []string{"kubectl patch", "topology-guard release"} {
			set := g.Terminating("test.io/other")
			require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/release":"earlier"}}}`)))
			denial := suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"finalizers":["test.io/other"]}}`))
			require.ErrorContains(t, denial, `only if it differs from the one that the object has, "earlier"`)
			g.RunFromDenial(denial, program)
			require.Equal(t, []string{"test.io/other"}, g.Stored(set))
		}
		set := g.MachineSet(suite.Finalizer)
		g.RunFromDenial(suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"labels":null}}`)), "kubectl patch")
		require.Empty(t, g.Stored(set))
		require.NotContains(t, set.GetLabels(), plane.OwnedLabel)
	})

	t.Run("they ask for a real reason when they are pasted as printed", func(t *testing.T) {
		set := g.Terminating()
		denial := suite.Shared.Patch(ctx, set, suite.Strip)
		for _, program := range []string{"kubectl patch", "topology-guard release"} {
			_, err := suite.Shared.PasteAsPrinted(g.CommandFrom(denial, program))
			require.Regexp(t, "only shows where (a real|the) reason goes", err)
			require.Equal(t, []string{suite.Finalizer}, g.Stored(set))
		}
	})

	t.Run("the decision reaches the API server's audit log", func(t *testing.T) {
		audited, err := plane.NewClient(suite.Shared.Audited)
		require.NoError(t, err)
		require.NoError(t, audited.Patch(ctx, g.MachineSet(suite.Finalizer), suite.Strip))
		suite.AwaitEqual(t, true, func() bool {
			log, _ := os.ReadFile(suite.Shared.AuditLog)
			return strings.Contains(string(log), `"machinesets.mutate.topology-guard.io/decision":"restored"`)
		})
	})

	t.Run("kubectl describe tells the story, dry runs aside", func(t *testing.T) {
		set := g.MachineSet("test.io/other", suite.Finalizer)
		require.NoError(t, suite.As(t, "rehearser").Patch(ctx, set, suite.Strip, client.DryRunAll))
		require.True(t, g.Audit()[len(g.Audit())-1].DryRun)
		keepOther := `"finalizers":["test.io/other"]}}`
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{`+keepOther)))
		require.NoError(t, suite.Shared.Terminate(set))
		require.Error(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{`+keepOther)))
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/release":"decommissioned"},`+keepOther)))
		suite.AwaitEqual(t, 3, func() int { return len(g.Events(set)) })
		out, err := suite.Shared.Kubectl("describe", "machineset", "-n", g.Name, set.GetName())
		require.NoError(t, err)
		require.Regexp(t, `(?s)FinalizerRestored.*FinalizerRemovalDenied.*FinalizerReleased.*decommissioned`, out.Stdout)
		require.NotContains(t, out.Stdout, "rehearser")
	})
}

func TestABurstOf5000DecisionsGives5000AuditLines(t *testing.T) {
	t.Parallel()
	// ConfigMaps cost the API server the least.
	g := suite.Install(t, "logLevel: error", suite.NoBackfill, "rules: {maps: {resource: configmaps, finalizers: [test.io/keep]}}")
	obj := plane.Object("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: " + g.Name + ", name: burst, finalizers: [test.io/keep]}}")
	require.NoError(t, suite.Shared.Create(ctx, obj))
	// Only the first strip changes anything (the managedFields). Alongside others, it would make them conflict and retry.
	require.NoError(t, suite.Shared.Patch(ctx, obj, suite.Strip, client.FieldOwner("first")))
	suite.InParallel(t, 4999, func(i int) error {
		return suite.Shared.Patch(ctx, obj.DeepCopy(), suite.Strip, client.FieldOwner(fmt.Sprint(i)))
	})

	records, managers := g.Audit(), map[string]bool{}
	for _, r := range records {
		managers[r.FieldManager] = true
	}
	require.Equal(t, [2]int{5000, 5000}, [2]int{len(records), len(managers)})
	require.NotEmpty(t, g.Events(obj))
	require.LessOrEqual(t, g.Events(obj)[0].Count, int32(25), "Events are rate-limited")
}

func TestWithEveryReplicaDown(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	live, forced, deleted, moved, released := g.MachineSet(suite.Finalizer), g.Terminating(), g.Terminating(), g.MachineSet(suite.Finalizer), g.Terminating()
	g.Pods[0].Crash()

	require.ErrorContains(t, suite.Shared.Patch(ctx, live, suite.Strip), "failed calling webhook")
	require.ErrorContains(t, suite.Shared.Patch(ctx, live, suite.Merge(`{"metadata":{"labels":null}}`)), "failed calling webhook")
	require.ErrorContains(t, suite.Shared.Patch(ctx, forced, suite.Strip), "failed calling webhook")
	reason := suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/release":"outage"},"finalizers":null}}`)
	require.ErrorContains(t, suite.As(t, "dev").Patch(ctx, released, reason), "failed calling webhook")

	require.Empty(t, g.MachineSet().GetFinalizers(), "a create goes through, as it came")
	require.NoError(t, suite.Shared.Patch(ctx, live, suite.Merge(`{"spec":{"replicas":9}}`)))
	// With explicit nulls, on which the CEL must not fail: that would deny.
	require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, deleted, client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/metadata/finalizers","value":null},{"op":"add","path":"/metadata/annotations","value":null}]`))))
	require.NoError(t, suite.Shared.Patch(ctx, moved, suite.Merge(`{"metadata":{"annotations":{"`+plane.MoveAnnotation+`":""}}}`)))
	require.NoError(t, suite.Shared.Terminate(moved))
	require.NoError(t, suite.As(t, "mover").Patch(ctx, moved, suite.Strip))
	require.NoError(t, suite.As(t, "oncall").Patch(ctx, released, reason))
	for _, obj := range []client.Object{deleted, moved, released} {
		require.True(t, apierrors.IsNotFound(suite.Shared.Get(ctx, client.ObjectKeyFromObject(obj), obj)))
	}
	pod := g.Child("pod")
	require.NoError(t, suite.Shared.Delete(ctx, pod))

	_, err := g.Helm("uninstall")
	require.NoError(t, err)
	for _, configuration := range suite.Configurations(g.Name) {
		require.True(t, apierrors.IsNotFound(suite.Shared.Get(ctx, client.ObjectKeyFromObject(configuration), configuration)))
	}
	require.NoError(t, suite.Shared.Patch(ctx, forced, suite.Strip))
}

func TestAuditModeNeverFailsClosed(t *testing.T) {
	t.Parallel()
	g := suite.InstallOn(t, suite.Shared, "mode: audit")
	require.NoError(t, suite.Shared.Patch(ctx, g.Terminating(), suite.Strip))
}

func TestAFailedAccessReviewIsNoRelease(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill)
	g.DropFilters() // Otherwise the API server's own authorizer decides.
	revokeReviews(t, g)
	set := g.Terminating()
	err := suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/release":"x"},"finalizers":null}}`))
	require.ErrorContains(t, err, "cannot be checked")
	require.Equal(t, []string{suite.Finalizer}, g.Stored(set))
	require.ElementsMatch(t, []string{"denied authorization-failed", "released right-unconfirmed"}, g.Decisions(set), "the witness goes by its filter")
	require.Equal(t, 1, g.Metric("topology_guard_errors_total", `component="guard"`))
}

// revokeReviews takes from the service its right to ask about the rights of others.
func revokeReviews(t *testing.T, g *suite.Guard) {
	_, err := suite.Shared.Kubectl("delete", "clusterrolebinding", g.Name)
	require.NoError(t, err)
	suite.AwaitEqual(t, "no\n", func() string {
		out, _ := suite.Shared.Kubectl("auth", "can-i", "create", "subjectaccessreviews", "--as=system:serviceaccount:"+g.Name+":"+g.Name)
		return out.Stdout
	})
}
