package admission

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// providerMachine installs a new kind, and creates an object of it. The kind stays, as its objects do.
func providerMachine(t *testing.T, g *suite.Guard, rest string) *unstructured.Unstructured {
	kind := fmt.Sprint("Acme", suite.Serial.Add(1), "Machine")
	require.NoError(t, suite.Shared.ApplyYAML(plane.ProviderCRD("infrastructure-acme", "infrastructure.cluster.x-k8s.io", kind)))
	machine := plane.Object(fmt.Sprintf(`{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: %s,
		metadata: {namespace: %s, name: m, finalizers: [%s]}, %s}`, kind, g.Name, cases.VM, rest))
	status := machine.Object["status"]
	suite.Await(t, func() error { return suite.Shared.Create(ctx, machine) })
	machine.Object["status"] = status
	require.NoError(t, suite.Shared.Status().Update(ctx, machine))
	// A write that met the API server's cache before this one would be admitted twice.
	fromCache := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: machine.GetResourceVersion()}}
	require.NoError(t, suite.Shared.Get(ctx, client.ObjectKeyFromObject(machine), machine, fromCache))
	return machine
}

func TestAProviderThatIsInstalledLater(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	machine := providerMachine(t, g, "spec: {}")
	require.NoError(t, suite.Shared.Patch(ctx, machine, suite.Strip))
	require.Equal(t, []string{cases.VM}, g.Stored(machine))
	require.NoError(t, suite.Shared.Terminate(machine))
	denial := suite.Shared.Patch(ctx, machine, suite.Strip)

	_, err := g.Run("release", strings.ToLower(machine.GetKind())+"/m", "--reason=unasked")
	require.ErrorContains(t, err, "--finalizer", "what only * covers is released only when it is asked for")
	g.RunFromDenial(denial, "topology-guard release")
	require.Equal(t, []string{"restored drop", "denied terminating", "released stated-reason"}, g.Decisions(machine))
}

func TestEachFinalizerIsLeftToOneRule(t *testing.T) {
	t.Parallel()
	const overlapping = `rules:
  machinesets-core: {enabled: true}
  sets: {group: cluster.x-k8s.io, resource: machinesets, finalizers: ["*"], selector: {matchLabels: {tier: gold}}, releasers: ["system:serviceaccount:*:*"]}
  wide: {groups: [cluster.x-k8s.io, apps], resource: "*", finalizers: [test.io/wide]}`
	for _, mode := range []string{"audit", "restore"} {
		g := suite.Install(t, suite.NoBackfill, overlapping, "rules: {cluster-api: {mode: "+mode+"}}")
		for tier, rest := range map[string]string{"gold": "sets", "silver": "cluster-api"} {
			set := g.Terminating("cluster.x-k8s.io/machineset", "test.io/wide", cases.VM)
			require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"labels":{"tier":"`+tier+`"}}}`)))
			require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, set, suite.Strip))
			var lines []string
			for _, r := range g.Audit() {
				if r.UID == set.GetUID() {
					lines = append(lines, fmt.Sprint(r.Rule, r.Finalizers))
				}
			}
			require.ElementsMatch(t, []string{
				"machinesets[" + suite.Finalizer + "]", "machinesets-core[cluster.x-k8s.io/machineset]", "wide[test.io/wide]", rest + "[" + cases.VM + "]",
			}, lines)
		}
	}
}

func TestAnObjectWith20000Finalizers(t *testing.T) {
	g := suite.InstallOn(t, suite.Shared, suite.NoBackfill, "webhook: {timeoutSeconds: 30}")
	var many []string
	for i := range 20000 {
		many = append(many, fmt.Sprint("t.io/", i))
	}
	set := g.MachineSet(append(many, suite.Finalizer)...)
	require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"spec":{"replicas":7},"metadata":{"labels":{"a":"b"}}}`)), "it needs no replica")

	g.Start()
	change := func(c client.Client, finalizers []string) error {
		before := set.DeepCopy()
		set.SetFinalizers(finalizers)
		return c.Patch(ctx, set, client.MergeFrom(before))
	}
	require.NoError(t, change(suite.Shared, append(set.GetFinalizers(), cases.VM)))
	require.NoError(t, change(suite.As(t, cases.Provider), set.GetFinalizers()[1:]))
	require.NoError(t, change(suite.Shared, set.GetFinalizers()[1:]))
	require.Len(t, g.Stored(set), 20001)
	require.Equal(t, []string{"released releaser", "restored drop"}, g.Decisions(set))
	require.NoError(t, suite.Shared.Terminate(set))
	err := suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"finalizers":["`+suite.Finalizer+`"]}}`))
	require.ErrorContains(t, err, "and 19997 more")
	require.Less(t, len(err.Error()), 1500)
}

func TestWhatAPersonIsTold(t *testing.T) {
	t.Parallel()
	stuck := `spec: {providerID: "acme://vm-1\e[2J"}, status: {conditions: [{type: Deleting, status: "True", message: "Waiting\nfor \e[31mthe disk` +
		strings.Repeat(" and more", 200) + `"}]}`
	const inOrder = `(?s)Waiting for \\x1b\[31mthe disk.*orphan acme://vm-1\\x1b\[2J.*topology-guard why acme\S+/m -n .*topology-guard release`

	t.Run("in a denial", func(t *testing.T) {
		g := suite.Install(t, "rules: {cluster-api: {mode: deny, releasers: []}}")
		machine := providerMachine(t, g, stuck)
		require.NoError(t, suite.Shared.Terminate(machine))
		err := suite.Shared.Patch(ctx, machine, suite.Strip)
		require.Regexp(t, inOrder, err)
		require.NotRegexp(t, "\x1b|releasers", err, "an administrator is no controller")
		require.Less(t, len(err.Error()), 1500)
		require.ErrorContains(t, suite.As(t, cases.Provider, "system:masters").Patch(ctx, machine, suite.Strip), "value rules.cluster-api.releasers")
		require.Equal(t, []string{"acme://vm-1\x1b[2J"}, g.Audit()[0].ProviderIDs)
		require.NotContains(t, string(g.Pods[0].Stdout()), "the disk", "the audit log holds no other part of the object")
	})
	t.Run("in warnings", func(t *testing.T) {
		g, person := suite.Install(t, "mode: audit"), suite.As(t, "root", "system:masters")
		machine := providerMachine(t, g, stuck)
		require.NoError(t, suite.Shared.Terminate(machine))
		require.NoError(t, person.Patch(ctx, machine, suite.Strip))
		warnings := person.Heard()
		require.Regexp(t, inOrder, strings.Join(warnings, "\n"))
		for _, warning := range warnings {
			require.LessOrEqual(t, utf8.RuneCountInString(warning), 256)
		}
		require.Equal(t, []string{"denied terminating"}, g.Decisions(machine))
	})
	t.Run("of a name that could control a terminal", func(t *testing.T) {
		g := suite.Install(t, "rules: {roles: {group: rbac.authorization.k8s.io, resource: roles, finalizers: [test.io/a]}}")
		role := plane.Object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: ` + g.Name + `, name: "a\e[2J\nb'", finalizers: [test.io/a]}}`)
		require.NoError(t, suite.Shared.Create(ctx, role))
		require.NoError(t, suite.Shared.Delete(ctx, role))
		err := suite.Shared.Patch(ctx, role, suite.Strip)
		require.NotRegexp(t, "\x1b|\nb", err)
		g.RunFromDenial(err, "topology-guard release")
		require.Equal(t, []string{"denied terminating", "released stated-reason"}, g.Decisions(role))
	})
}
