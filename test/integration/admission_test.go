package integration

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
)

func TestOneInstallation(t *testing.T) {
	t.Parallel()
	g := install(t, noBackfill)

	t.Run("an ordinary write makes no call, and a restore makes one", func(t *testing.T) {
		set := g.machineSet(finalizer, "test.io/other")
		require.NoError(t, shared.Patch(ctx, set, merge(`{"spec":{"replicas":5},"metadata":{"labels":{"`+plane.OwnedLabel+`":"x"}}}`)))
		require.NoError(t, shared.Status().Patch(ctx, set, merge(`{"status":{"replicas":5},"metadata":{"finalizers":null}}`)))
		require.NoError(t, shared.Patch(ctx, set, merge(`{"metadata":{"finalizers":["`+finalizer+`"]}}`)))
		require.Zero(t, g.metric(calls))
		require.NoError(t, shared.Patch(ctx, set, strip))
		g.awaitMetric(1, calls, "mutate")
		require.Equal(t, 1, g.metric(calls))
	})

	t.Run("a field manager applies with the finalizer and then without", func(t *testing.T) {
		for namespace, kept := range map[string]bool{"default": false, g.Name: true} { // The first is unguarded.
			name := unique("applied")
			require.NoError(t, apply(shared, variants[0].object(namespace, name, "owned ours", 1)))
			first, second := variants[0].object(namespace, name, "owned", 1), variants[0].object(namespace, name, "owned", 1)
			require.NoError(t, apply(shared, first))
			require.NoError(t, apply(shared, second))
			require.Equal(t, kept, slices.Contains(second.GetFinalizers(), finalizer))
			require.Equal(t, first.GetResourceVersion(), second.GetResourceVersion(), "the applier and the guard do not fight")
		}
	})

	t.Run("the commands in a denial work", func(t *testing.T) {
		for _, program := range []string{"kubectl patch", "topology-guard release"} {
			set := g.terminating("test.io/other")
			require.NoError(t, shared.Patch(ctx, set, merge(`{"metadata":{"annotations":{"topology-guard.io/release":"REASON"}}}`)))
			g.runFromDenial(shared.Patch(ctx, set, strip), program)
			require.Equal(t, []string{"test.io/other"}, g.stored(set))
		}
		set := g.machineSet(finalizer)
		g.runFromDenial(shared.Patch(ctx, set, merge(`{"metadata":{"labels":null}}`)), "kubectl patch")
		require.Empty(t, g.stored(set))
		require.NotContains(t, set.GetLabels(), plane.OwnedLabel)
	})

	t.Run("the decision reaches the API server's audit log", func(t *testing.T) {
		audited, err := plane.NewClient(shared.Audited)
		require.NoError(t, err)
		require.NoError(t, audited.Patch(ctx, g.machineSet(finalizer), strip))
		awaitEqual(t, true, func() bool {
			log, _ := os.ReadFile(shared.AuditLog)
			return strings.Contains(string(log), `"machinesets.mutate.topology-guard.io/decision":"restored"`)
		})
	})

	t.Run("kubectl describe tells the story, dry runs aside", func(t *testing.T) {
		set := g.machineSet("test.io/other", finalizer)
		require.NoError(t, as(t, "rehearser").Patch(ctx, set, strip, client.DryRunAll))
		require.True(t, g.audit()[len(g.audit())-1].DryRun)
		keepOther := `"finalizers":["test.io/other"]}}`
		require.NoError(t, shared.Patch(ctx, set, merge(`{"metadata":{`+keepOther)))
		require.NoError(t, shared.Delete(ctx, set))
		require.Error(t, shared.Patch(ctx, set, strip))
		require.NoError(t, shared.Patch(ctx, set, merge(`{"metadata":{"annotations":{"topology-guard.io/release":"decommissioned"},`+keepOther)))
		awaitEqual(t, 3, func() int { return len(g.events(set)) })
		out, err := shared.Kubectl("describe", "machineset", "-n", g.Name, set.GetName())
		require.NoError(t, err)
		require.Regexp(t, `(?s)FinalizerRestored.*FinalizerRemovalDenied.*FinalizerReleased.*decommissioned`, out.Stdout)
		require.NotContains(t, out.Stdout, "rehearser")
	})
}

// runFromDenial pastes a command from a denial into a shell.
func (g *guard) runFromDenial(denial error, program string) {
	g.t.Helper()
	require.Error(g.t, denial)
	command := regexp.MustCompile(program + " .*").FindString(denial.Error())
	if rest, ours := strings.CutPrefix(command, "topology-guard"); ours {
		command = cli(g.t, g.Plane).Program + rest + " --installation=" + g.Name
	}
	require.NotEmpty(g.t, command)
	_, err := g.Plane.Command("sh", "-c", command).Run()
	require.NoError(g.t, err)
}

func (g *guard) events(obj client.Object) []corev1.Event {
	g.t.Helper()
	events := &corev1.EventList{}
	require.NoError(g.t, g.Plane.List(ctx, events, client.InNamespace(g.Name), client.MatchingFields{"involvedObject.uid": string(obj.GetUID())}))
	return events.Items
}

func TestABurstOf5000DecisionsGives5000AuditLines(t *testing.T) {
	t.Parallel()
	// ConfigMaps cost the API server the least.
	g := install(t, "logLevel: error", noBackfill, "rules: {maps: {resource: configmaps, finalizers: [test.io/keep]}}")
	obj := plane.Object("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: " + g.Name + ", name: burst, finalizers: [test.io/keep]}}")
	require.NoError(t, shared.Create(ctx, obj))
	// Only the first strip changes anything (the managedFields). Alongside others, it would make them conflict and retry.
	require.NoError(t, shared.Patch(ctx, obj, strip, client.FieldOwner("first")))
	inParallel(t, 4999, func(i int) error { return shared.Patch(ctx, obj.DeepCopy(), strip, client.FieldOwner(fmt.Sprint(i))) })

	records, managers := g.audit(), map[string]bool{}
	for _, r := range records {
		managers[r.FieldManager] = true
	}
	require.Equal(t, [2]int{5000, 5000}, [2]int{len(records), len(managers)})
	require.NotEmpty(t, g.events(obj))
	require.LessOrEqual(t, g.events(obj)[0].Count, int32(25), "Events are rate-limited")
}

func TestWithEveryReplicaDown(t *testing.T) {
	t.Parallel()
	g := install(t)
	live, forced, deleted, moved, released := g.machineSet(), g.terminating(), g.terminating(), g.machineSet(), g.terminating()
	g.pods[0].Crash()

	require.ErrorContains(t, shared.Patch(ctx, live, strip), "failed calling webhook")
	require.ErrorContains(t, shared.Patch(ctx, live, merge(`{"metadata":{"labels":null}}`)), "failed calling webhook")
	require.ErrorContains(t, shared.Patch(ctx, forced, strip), "failed calling webhook")
	reason := merge(`{"metadata":{"annotations":{"topology-guard.io/release":"outage"},"finalizers":null}}`)
	require.ErrorContains(t, as(t, "dev").Patch(ctx, released, reason), "failed calling webhook")

	require.Empty(t, g.machineSet().GetFinalizers(), "a create goes through, as it came")
	require.NoError(t, shared.Patch(ctx, live, merge(`{"spec":{"replicas":9}}`)))
	// With explicit nulls, on which the CEL must not fail: that would deny.
	require.NoError(t, as(t, plane.Manager).Patch(ctx, deleted, client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/metadata/finalizers","value":null},{"op":"add","path":"/metadata/annotations","value":null}]`))))
	require.NoError(t, shared.Patch(ctx, moved, merge(`{"metadata":{"annotations":{"`+plane.MoveAnnotation+`":""}}}`)))
	require.NoError(t, shared.Delete(ctx, moved))
	require.NoError(t, as(t, "mover").Patch(ctx, moved, strip))
	require.NoError(t, as(t, "oncall").Patch(ctx, released, reason))
	for _, obj := range []client.Object{deleted, moved, released} {
		require.True(t, apierrors.IsNotFound(shared.Get(ctx, client.ObjectKeyFromObject(obj), obj)))
	}
	pod := g.child("pod")
	require.NoError(t, shared.Delete(ctx, pod))

	_, err := g.Helm("uninstall")
	require.NoError(t, err)
	for _, configuration := range configurations(g.Name) {
		require.True(t, apierrors.IsNotFound(shared.Get(ctx, client.ObjectKeyFromObject(configuration), configuration)))
	}
	require.NoError(t, shared.Patch(ctx, forced, strip))
}

func TestAuditModeNeverFailsClosed(t *testing.T) {
	t.Parallel()
	g := installOn(t, shared, "mode: audit")
	require.NoError(t, shared.Patch(ctx, g.terminating(), strip))
}

func TestAFailedAccessReviewIsNoRelease(t *testing.T) {
	t.Parallel()
	g := install(t, noBackfill)
	g.dropFilters() // Otherwise the API server's own authorizer decides.
	_, err := shared.Kubectl("delete", "clusterrolebinding", g.Name)
	require.NoError(t, err)
	awaitEqual(t, "no\n", func() string {
		out, _ := shared.Kubectl("auth", "can-i", "create", "subjectaccessreviews", "--as=system:serviceaccount:"+g.Name+":"+g.Name)
		return out.Stdout
	})
	set := g.terminating()
	err = shared.Patch(ctx, set, merge(`{"metadata":{"annotations":{"topology-guard.io/release":"x"},"finalizers":null}}`))
	require.ErrorContains(t, err, "cannot be checked")
	require.Equal(t, []string{finalizer}, g.stored(set))
	require.Equal(t, []string{"denied authorization-failed"}, g.decisions(set))
	require.Equal(t, 1, g.metric("topology_guard_errors_total", `component="guard"`))
}

func TestAReleaseDuringARolloutIsStillRecorded(t *testing.T) {
	t.Parallel()
	g := install(t, "releasers: [someone-else]")
	set := g.terminating()
	g.upgrade() // The entries now know the right releaser, and the old pod does not.
	require.NoError(t, as(t, plane.Manager).Patch(ctx, set, strip))
	require.Equal(t, []string{"released config-rollout"}, g.decisions(set))
	require.Equal(t, []string{finalizer}, g.audit()[0].Finalizers)
}
