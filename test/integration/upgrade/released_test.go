//go:build upgrade

package upgrade

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// These tests hold today's code against the chart and the binary of the last release.

func releasedBinary(t *testing.T) string { return suite.Released(t, "topology-guard") }

func installReleased(t *testing.T, helm string, values ...string) *suite.Guard {
	g := suite.Prepare(t, suite.Shared)
	g.Chart, g.Binary, g.HelmProgram = suite.Released(t, "charts/topology-guard"), releasedBinary(t), helm
	g.Install(values...)
	g.AwaitTrust()
	return g
}

func TestAnUpgradeFromTheReleaseAndBack(t *testing.T) {
	t.Parallel()
	for name, program := range suite.Helms(t) {
		// The first brings the new chart's defaults, and the second keeps the old chart's.
		for _, flag := range []string{"--reset-then-reuse-values", "--reuse-values"} {
			t.Run(name+" "+flag, func(t *testing.T) { upgradeAndRollBack(t, name, program, flag) })
		}
	}
}

func upgradeAndRollBack(t *testing.T, helmName, helm, flag string) {
	t.Parallel()
	g := installReleased(t, helm, values)
	old, s := g.Start(), suite.StartStreamEvery(g, pause)
	machine := g.Add("AcmeMachine", "m", "terminating finalizer="+cases.ProvidersVM)
	g.Add("Machine", "live", "finalizer=machine.cluster.x-k8s.io")
	vm := g.Add("AcmeMachine", "live", "owner=Machine/live")
	force := func(user string) error {
		return suite.As(t, user).Patch(ctx, machine.DeepCopy(), suite.Strip, client.DryRunAll)
	}
	destroy := func() error { return suite.Shared.Delete(ctx, vm, client.DryRunAll) }
	require.NoError(t, errors.Join(force(cases.Capsule), destroy()))
	s.Await()

	g.Chart, g.Binary = plane.Chart(), ""
	_, err := g.Helm("upgrade", g.Chart, flag)
	require.NoError(t, err)
	g.AwaitTrust()
	s.Await()
	require.ErrorContains(t, force(cases.Capsule), "denied the request", "even by a replica of the release")
	require.ErrorContains(t, destroy(), "failed calling webhook", "a replica of the release cannot judge it")
	require.NoError(t, errors.Join(force(cases.Provider), force(cases.AlmightyProvider)))
	fresh := s.Roll(old)
	require.ErrorContains(t, force(cases.Capsule), "may delete anything of Cluster API")
	require.ErrorContains(t, destroy(), "delete the Machine")
	report, err := g.HelmTest()
	require.NoError(t, err, report)

	g.Binary = releasedBinary(t)
	_, err = g.Helm("rollback", map[string][]string{"Helm 4": {"--server-side=false"}}[helmName]...)
	require.NoError(t, err)
	g.AwaitTrust()
	s.Await()
	s.Roll(fresh...)
	require.NoError(t, errors.Join(force(cases.Capsule), destroy()))
	s.Check(suite.Never)
	require.Empty(t, s.FailedStrips)
}

func TestPodsAndEntriesOfDifferentReleases(t *testing.T) {
	t.Parallel()
	try := func(t *testing.T, g *suite.Guard) {
		set := g.MachineSet(anchor, ours)
		require.NoError(t, suite.Shared.Patch(ctx, set, without(set, ours)))
		require.NoError(t, suite.Shared.Terminate(set))
		require.ErrorContains(t, suite.Shared.Patch(ctx, set, without(set, ours)), "denied the request")
		require.Equal(t, []string{anchor, ours}, g.Stored(set))
		require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, set, without(set, ours)))
		require.Equal(t, []string{"restored drop", "denied terminating", "released releaser"}, g.Decisions(set))
		require.Zero(t, g.Metric("topology_guard_errors_total"))
	}
	t.Run("its pods behind today's entries", func(t *testing.T) {
		t.Parallel()
		g := installReleased(t, "helm")
		g.Start()
		g.Chart = plane.Chart()
		g.Upgrade()
		try(t, g)
	})
	t.Run("today's pods behind its entries", func(t *testing.T) {
		t.Parallel()
		g := installReleased(t, "helm")
		g.Binary = ""
		g.Start()
		try(t, g)
		results, _ := g.Doctor()
		suite.RequireResult(t, results, "webhook-entries not checked .*has not recorded what it rendered")
	})
}

func TestTheReleasesMetricsAndAuditFieldsLiveOn(t *testing.T) {
	t.Parallel()
	g := installReleased(t, "helm")
	exercise := func() (fields, series []string) {
		pod, set := g.Start(), g.MachineSet(ours)
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Strip))
		require.NoError(t, suite.Shared.Terminate(set))
		g.RunFromDenial(suite.Shared.Patch(ctx, set, suite.Strip), "kubectl patch")
		suite.Await(t, func() error {
			page, err := plane.Get(http.DefaultClient, pod.Metrics+"/metrics")
			if err == nil && !strings.Contains(page, suite.Objects) {
				return os.ErrNotExist
			}
			series = regexp.MustCompile(`(?m)^topology_guard_\S+`).FindAllString(regexp.MustCompile(`version=".*"`).ReplaceAllString(page, ""), -1)
			return err
		})
		require.NoError(t, pod.Terminate())
		return slices.Sorted(maps.Keys(fieldsOf(t, string(pod.Stdout()))[0])), series
	}
	oldFields, oldSeries := exercise()
	g.Binary = ""
	newFields, newSeries := exercise()
	require.Greater(t, len(oldSeries), 20)
	require.Subset(t, newSeries, oldSeries)
	require.Subset(t, newFields, oldFields)
}

func TestTheReleasesFlagsLiveOn(t *testing.T) {
	t.Parallel()
	flag := regexp.MustCompile(`(?m)^ +(-\w, )?--[-\w]+`)
	for _, command := range []string{"serve", "doctor", "scan", "release", "audit", "why", "cleanup"} {
		then, err := suite.Shared.Command(releasedBinary(t), command, "--help").Run()
		require.NoError(t, err)
		now, err := suite.CLI(t, suite.Shared, command, "--help").Run()
		require.NoError(t, err)
		require.Greater(t, len(flag.FindAllString(then.Stdout, -1)), 3)
		require.Subset(t, flag.FindAllString(now.Stdout, -1), flag.FindAllString(then.Stdout, -1))
	}
}

func fieldsOf(t *testing.T, log string) (records []map[string]json.RawMessage) {
	for line := range strings.Lines(log) {
		var record map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	return records
}

// HyperShift's managers have a wildcard on Cluster API's group, which now makes a tool of any account that controllers does not name.
func TestTheReleasesExampleValuesStillAdmitTheirControllers(t *testing.T) {
	t.Parallel()
	for name, accounts := range map[string][]string{
		"hypershift": {"hypershift:operator", "clusters-a:capi-provider", "clusters-a:cluster-api"},
		"openshift":  {"openshift-cluster-api:capi-controllers"},
		"rancher":    {"cattle-system:rancher", "cattle-capi-system:capi-manager"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := suite.Prepare(t, suite.Shared)
			g.Install(read(t, suite.Released(t, "examples/values/"+name+".yaml")), "tls: {source: secret, secretName: serving}")
			g.Start()
			g.Add("Machine", "m", "finalizer=machine.cluster.x-k8s.io")
			vm := g.Add("AcmeMachine", "m", "owner=Machine/m finalizer="+cases.ProvidersVM)
			require.ErrorContains(t, suite.Shared.Delete(ctx, vm), "delete the Machine")
			for _, account := range accounts {
				controller, stripped := suite.As(t, "system:serviceaccount:"+account, "system:masters"), vm.DeepCopy()
				require.NoError(t, errors.Join(controller.Delete(ctx, vm, client.DryRunAll), controller.Patch(ctx, stripped, suite.Strip, client.DryRunAll)))
				require.Empty(t, stripped.GetFinalizers(), account)
			}
		})
	}
}
