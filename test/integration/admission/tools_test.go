package admission

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const (
	byHand     = "topology_guard_removals_by_hand_total"
	stripAll   = `{"metadata":{"finalizers":null}}`
	leftBehind = "may have left behind"
)

// terminatingVM is a provider's machine that is being deleted.
func terminatingVM(g *suite.Guard) *unstructured.Unstructured {
	return g.Add("AcmeMachine", suite.Unique("vm"), "terminating finalizer="+cases.ProvidersVM)
}

func auditOf(t *testing.T, g *suite.Guard) string {
	out, err := suite.CLI(t, suite.Shared, "audit", suite.WriteFile(t, string(g.Pods[0].Stdout()))).Run()
	require.NoError(t, err)
	return out.Stdout
}

func TestAToolsRemovalThatGoesThroughIsCountedAndListed(t *testing.T) {
	t.Parallel()
	withReason := `{"metadata":{"annotations":{"topology-guard.io/release":"gone"},"finalizers":null}}`
	for name, tc := range map[string]struct{ values, patch, how string }{
		"with a reason":                   {"", withReason, "stated-reason"},
		"in mode audit":                   {"mode: audit", stripAll, "strip"},
		"where any ServiceAccount passes": {`rules: {cluster-api: {releasers: ["system:serviceaccount:*:*"]}}`, stripAll, "strip"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := suite.Install(t, tc.values)
			require.NoError(t, suite.As(t, cases.Provider).Patch(ctx, terminatingVM(g), suite.Strip))
			require.Zero(t, g.Metric(byHand), "a provider's cleanup is no removal by hand")
			require.NotContains(t, auditOf(t, g), leftBehind)

			require.NoError(t, suite.As(t, cases.Flux).Patch(ctx, terminatingVM(g), suite.Merge(tc.patch)))
			require.Equal(t, 1, g.Metric(byHand, `how="`+tc.how+`"`))
			require.Regexp(t, "(?s)"+cases.Flux+".*"+leftBehind+".*acme://vm-", auditOf(t, g))
		})
	}
}

func TestAToolThatTheUserHasNamedPassesAsAController(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"releasers: [" + cases.Flux + "]", "rules: {cluster-api: {releasers: [" + cases.Flux + "]}}"} {
		g := suite.Install(t, values)
		require.NoError(t, suite.As(t, cases.Flux).Patch(ctx, terminatingVM(g), suite.Strip))
		require.Zero(t, g.Metric(byHand))
	}
}

func TestARulesOwnReleasersAdmitNobodyElse(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, "rules: {cluster-api: {releasers: [someone]}}")
	machine := terminatingVM(g)
	for _, user := range []string{cases.Provider, cases.AlmightyProvider} {
		require.ErrorContains(t, suite.As(t, user).Patch(ctx, machine, suite.Strip), "value rules.cluster-api.releasers")
	}
}

func TestAnAdministratorOfOneNamespaceIsAToolThere(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	_, err := suite.Shared.Kubectl("create", "rolebinding", "tenant", "-n", g.Name, "--clusterrole=cluster-admin", "--serviceaccount=tenant:flux")
	require.NoError(t, err)
	err = suite.As(t, "system:serviceaccount:tenant:flux").Patch(ctx, terminatingVM(g), suite.Strip)
	require.Regexp(t, "(?s)would orphan acme://vm-.*may delete anything of Cluster API.*Only if it is the finalizer's own controller", err)
}

func TestAToolKeepsOnlyItsOwnRemoval(t *testing.T) {
	t.Parallel()
	for mode, left := range map[string][]string{"restore": {cases.ProvidersVM}, "audit": nil} {
		g := suite.Install(t, "mode: "+mode)
		set := g.MachineSet("addon.test/mine", cases.ProvidersVM)
		require.NoError(t, suite.As(t, cases.Flux).Patch(ctx, set, suite.Strip))
		require.Equal(t, left, g.Stored(set))
		require.Equal(t, []string{"restored drop", "released releaser"}, g.Decisions(set))
		require.Equal(t, []string{"addon.test/mine"}, g.Audit()[1].Finalizers)
	}
}

func TestAProviderNeedsNoAccessReviewByTheService(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill)
	revokeReviews(t, g)
	machine := terminatingVM(g)
	require.ErrorContains(t, suite.As(t, cases.Flux).Patch(ctx, machine, suite.Strip), "cannot be checked")
	require.NoError(t, suite.As(t, cases.Provider).Patch(ctx, machine, suite.Strip))
	require.Equal(t, []string{"denied authorization-failed", "released releaser"}, g.Decisions(machine))
}

func TestAnOverwriteThatCannotBePutBackIsLoggedAndNotRefused(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	require.NoError(t, suite.Shared.Delete(ctx, suite.Configurations(g.Name)[0]))
	require.NoError(t, suite.Shared.AwaitWebhooks())
	set := g.MachineSet("cluster.x-k8s.io/machineset")
	require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, set, suite.Merge(`{"metadata":{"finalizers":["`+suite.Finalizer+`"]}}`)))
	require.Equal(t, []string{"released releaser"}, g.Decisions(set))
}

// The module of Cluster API 1.15 cannot be had, so this replays its writes.
func TestTheWritesOfClusterAPI115AreLeftAlone(t *testing.T) {
	t.Parallel()
	g, manager := suite.Install(t), suite.As(t, plane.Manager)
	replay := func() {
		for kind, finalizers := range map[string][2]string{
			"MachineSet":        {"cluster.x-k8s.io/machineset", plane.MachineSetFinalizer},
			"MachineDeployment": {"cluster.x-k8s.io/machinedeployment", plane.MachineDeploymentFinalizer},
		} {
			own := finalizers[:1]
			onlyOwn := suite.Merge(`{"metadata":{"finalizers":["` + own[0] + `"]}}`)
			both := "finalizer=" + finalizers[0] + " finalizer=" + finalizers[1]

			created := plane.Object(plane.WorkerYAML(kind, g.Name, suite.Unique("new")))
			require.NoError(t, manager.Create(ctx, created))
			require.Empty(t, created.GetFinalizers())
			require.NoError(t, manager.Patch(ctx, created, onlyOwn))
			require.Equal(t, own, g.Stored(created))

			upgraded := g.Add(kind, suite.Unique("old"), both)
			require.NoError(t, manager.Patch(ctx, upgraded, onlyOwn))
			require.NoError(t, manager.Patch(ctx, upgraded, suite.Merge(`{"spec":{"replicas":5}}`)))
			require.Equal(t, own, g.Stored(upgraded))

			require.NoError(t, manager.Patch(ctx, g.Add(kind, suite.Unique("going"), both+" terminating"), suite.Strip))
		}
		require.Empty(t, manager.Heard())
	}
	replay()
	const decisions = "topology_guard_decisions_total"
	require.Equal(t, g.Metric(decisions)-g.Metric(decisions, `decision="deleted"`), g.Metric(decisions, `reason="releaser"`))
	g.Pods[0].Crash()
	replay()
}
