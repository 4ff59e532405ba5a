package service

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// These tests move the series that test/alerts gives to promtool.

func awaitSeries(t *testing.T, g *suite.Guard, series string) (page string) {
	t.Helper()
	suite.Await(t, func() (err error) {
		if page, err = plane.Get(http.DefaultClient, g.Pods[0].Metrics+"/metrics"); err == nil && !strings.Contains(page, "\n"+series+"\n") {
			return errors.New("there is no " + series)
		}
		return err
	})
	return page
}

func TestTheSelfTestSeesWhatThePodsCannot(t *testing.T) {
	t.Parallel()
	const often = "selfTest: {interval: 100ms}"
	g := suite.Install(t, often)
	awaitSeries(t, g, "topology_guard_reachable 1")
	stranger, err := certs.NewCA()
	require.NoError(t, err)
	g.Upgrade(often, "tls: {caBundle: "+base64.StdEncoding.EncodeToString(stranger.PEM)+"}")
	require.Contains(t, awaitSeries(t, g, "topology_guard_reachable 0"), "\ntopology_guard_ready 1\n")
	g.Upgrade(often)
	awaitSeries(t, g, "topology_guard_reachable 1")
}

func TestBackfillLosesItsRights(t *testing.T) {
	t.Parallel()
	const listing = `topology_guard_backfill_listing{resource="machinesets.cluster.x-k8s.io"} `
	g, proxy := suite.InstallOn(t, suite.Shared), suite.NewProxy(t)
	g.StartVia(proxy.Config)
	require.Contains(t, awaitSeries(t, g, listing+"1"), `topology_guard_objects{rule="machinesets"`)
	_, err := suite.Shared.Kubectl("delete", "clusterrolebinding", g.Name)
	require.NoError(t, err)
	suite.AwaitEqual(t, 0, func() int { // A watch is authorized when it starts, and so lives on for some minutes.
		proxy.Cut("machinesets")
		return g.Metric("topology_guard_backfill_listing", `resource="machinesets.`)
	})
	require.NotContains(t, awaitSeries(t, g, listing+"0"), `topology_guard_objects{rule="machinesets"`)
}

func TestAControllersRemovalIsNotCountedAsByHand(t *testing.T) {
	t.Parallel()
	const byHand = "topology_guard_removals_by_hand_total"
	g := suite.Install(t, suite.NoBackfill, "rules: {cluster-api: {mode: audit}}")
	awaitSeries(t, g, byHand+`{how="strip"} 0`)
	keepOurs := suite.Merge(`{"metadata":{"finalizers":["` + suite.Finalizer + `"]}}`)
	require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, g.Terminating("acme.test/vm"), suite.Strip))
	require.NoError(t, suite.Shared.Patch(ctx, g.MachineSet(suite.Finalizer), suite.Strip))
	require.NoError(t, suite.Shared.Patch(ctx, g.Terminating("acme.test/vm"), keepOurs, client.DryRunAll))
	require.Zero(t, g.Metric(byHand))

	require.NoError(t, suite.Shared.Patch(ctx, g.Terminating("acme.test/vm"), keepOurs))
	g.RunFromDenial(suite.Shared.Patch(ctx, g.Terminating(), suite.Strip), "topology-guard release")
	require.Equal(t, []int{1, 1}, []int{g.Metric(byHand, `how="strip"`), g.Metric(byHand, `how="stated-reason"`)})
}
