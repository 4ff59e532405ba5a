package service

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func TestTheOffSwitchShowsWhileNamespacesCannotBeListed(t *testing.T) {
	t.Parallel()
	g, proxy := suite.InstallOn(t, suite.Shared), suite.NewProxy(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Path == "/api/v1/namespaces" {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	})
	g.StartVia(proxy.Config)
	series := awaitSeries(t, g, `topology_guard_backfill_listing{resource="namespaces"} 0`)
	require.Contains(t, series, "\ntopology_guard_switched_off 0\n")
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

func TestTheGaugeOfClustersFollowsEachChange(t *testing.T) {
	t.Parallel()
	p := suite.OwnPlane(t) // The gauge counts every namespace.
	require.NoError(t, p.InstallClusterAPI("clusters"))
	g := suite.InstallOn(t, p)
	kubectl := func(args ...string) {
		_, err := p.Kubectl(append(args, "-n", g.Name)...)
		require.NoError(t, err)
	}
	await := func(protected, unprotected, deleting int) {
		t.Helper()
		awaitSeries(t, g, fmt.Sprintf(`topology_guard_clusters{state="deleting"} %d
topology_guard_clusters{state="protected"} %d
topology_guard_clusters{state="unprotected"} %d`, deleting, protected, unprotected))
	}
	g.Add("Cluster", "listed", "label=topology-guard.io/protect")
	g.Start()
	g.Add("Cluster", "prod", "finalizer=cluster.cluster.x-k8s.io label=topology-guard.io/protect")
	await(2, 0, 0)
	awaitSeries(t, g, `topology_guard_cluster_changes_total{change="deleted"} 0`)
	kubectl("label", "cluster/prod", "topology-guard.io/protect-")
	await(1, 1, 0)
	kubectl("delete", "cluster/prod", "--dry-run=server")
	kubectl("delete", "cluster/prod", "--wait=false")
	await(1, 0, 1)
	awaitSeries(t, g, `topology_guard_cluster_changes_total{change="deleted"} 1`+"\n"+`topology_guard_cluster_changes_total{change="unprotected"} 1`)

	awaitSeries(t, g, "topology_guard_switched_off 0")
	kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", g.Name)
	awaitSeries(t, g, "topology_guard_switched_off 1")
	await(0, 1, 1)

	out, err := suite.CLI(t, p, "doctor").Run()
	require.Error(t, err)
	require.Regexp(t, "installation +failed .* are switched off.*helm rollback", out.Stdout)
	replica := metav1.ObjectMeta{Namespace: g.Name, Name: "replica", Labels: map[string]string{
		"app.kubernetes.io/name": "topology-guard", "app.kubernetes.io/instance": g.Name, "app.kubernetes.io/component": "webhook",
	}}
	require.NoError(t, p.ServePodLog(replica, "webhook", func() string { return string(g.Pods[0].Stdout()) }))
	out, err = suite.CLI(t, p, "audit", "--from-pods").Run()
	require.NoError(t, err)
	require.Regexp(t, "deleted +clusters +"+g.Name+"/prod", out.Stdout)
	require.Contains(t, out.Stderr, "switched off")
}
