package commands

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/suite"
)

func handWrittenRule(t *testing.T) {
	deployManager(t, "capi-system", "ClusterTopology=true")
	deploy(t, "acme-system", "manager", "infrastructure-acme", "")
	suite.InstallKind(t, "infrastructure-acme", "infrastructure.cluster.x-k8s.io", "AcmeMachine")
	for _, finalizer := range []string{"acmemachine.infrastructure.cluster.x-k8s.io", "says.test/nothing"} {
		g := installed(t, "rules: {acme: {group: infrastructure.cluster.x-k8s.io, resource: acmemachines, finalizers: ["+finalizer+"]}}")
		mend(t, g, "releasers failed the manager of infrastructure-acme runs as system:serviceaccount:acme-system:capi-manager")
		mend(t, g, "clusterctl-move failed rule acme")
		_, err := g.Doctor()
		require.NoError(t, err)
	}
}

func narrowerReleasers(t *testing.T) {
	deployManager(t, "capi-system", "ClusterTopology=true")
	deploy(t, "acme-system", "manager", "infrastructure-acme", "")
	deploy(t, "aso-system", "azureserviceoperator-controller-manager", "infrastructure-acme", "")
	suite.InstallKind(t, "infrastructure-acme", "machines.acme.test", "AcmeMachine")
	g := installed(t)
	g.MachineSet(suite.Finalizer)
	mend(t, g, "coverage warning no rule covers the provider kinds in machines.acme.test")

	results, err := g.Doctor()
	require.NoError(t, err)
	advice := regexp.MustCompile("releasers ok rules.cluster-api admits any .*").FindString(results)
	require.Contains(t, advice, "={system:serviceaccount:acme-system:capi-manager,system:serviceaccount:capi-system:capi-manager}")
	g.Follow(advice)
	rollOut(t, g)
	_, err = g.Doctor()
	require.NoError(t, err)

	deploy(t, "acme-2", "manager", "infrastructure-acme", "")
	mend(t, g, "releasers failed the manager of infrastructure-acme runs as system:serviceaccount:acme-2:")
}

func TestDoctorChecksEveryManager(t *testing.T) {
	deployManager(t, "capi-system", "ClusterTopology=true")
	deploy(t, "clusters-a", "cluster-api", "", "ClusterTopology=false")
	results, err := installed(t, suite.Injecting).Doctor()
	require.Error(t, err)
	suite.RequireResult(t, results, "providers warning cluster-api: Deployment capi-system/manager runs as .* is not ready")
	suite.RequireResult(t, results, "topology-gate ok .* capi-system/manager")
	suite.RequireResult(t, results, "topology-gate failed .* clusters-a/cluster-api")
	suite.RequireResult(t, results, "releasers failed .* system:serviceaccount:clusters-a:capi-manager, which is not in releasers")
}

func TestDoctorNamesAManagerThatTheDefaultsWouldRefuse(t *testing.T) {
	const almighty = "system:serviceaccount:almighty-system:capi-manager"
	deployManager(t, "capi-system", "")
	deploy(t, "almighty-system", "manager", "infrastructure-almighty", "")
	suite.InstallKind(t, "infrastructure-almighty", "infrastructure.cluster.x-k8s.io", "AlmightyMachine")
	require.NotContains(t, doctor(t), "controllers failed", "it has no rights yet")
	kubectl(t, "create", "clusterrolebinding", "almighty", "--clusterrole=cluster-admin", "--group=system:serviceaccounts:almighty-system")
	fix := suite.FixIn(t, doctor(t), "controllers failed .*are not in controllers, so their deletions will wait: "+almighty)

	finish := func(g *suite.Guard) error {
		machine := g.Add("AlmightyMachine", "m", "finalizer="+cases.ProvidersVM)
		defer kubectl(t, "patch", "almightymachine/m", "-n", g.Name, "--type=merge", "-p",
			`{"metadata":{"annotations":{"topology-guard.io/release":"the test is over"},"finalizers":null}}`)
		return suite.As(t, almighty).Patch(ctx, machine, suite.Strip, client.DryRunAll)
	}
	t.Run("with the default values", func(t *testing.T) {
		g := suite.InstallOn(t, suite.Shared)
		require.ErrorContains(t, finish(g), "cluster-api.guard.topology-guard.io")
		rollOut(t, g)
		report, err := g.HelmTest()
		require.Error(t, err)
		require.Contains(t, report, almighty)
	})
	t.Run("with the value that doctor gave", func(t *testing.T) {
		g := suite.Prepare(t, suite.Shared)
		passHelm(t, g, fix, "install", "")
		require.NoError(t, finish(g))
	})
}

func TestOnClusterAPI115(t *testing.T) {
	deployManager(t, "capi-system", "MachinePool=true")
	kubectl(t, "set", "image", "deployment/manager", "-n", "capi-system", "manager=example.test/cluster-api-controller:v1.15.0")
	g := installed(t, suite.NoBackfill)
	g.MachineSet("cluster.x-k8s.io/machineset")
	results, err := g.Doctor()
	require.NoError(t, err)
	suite.RequireResult(t, results, "topology-gate ok ClusterTopology is on")
	suite.RequireResult(t, results, "coverage ok rule machinesets .* no longer adds its finalizer")

	for _, values := range []string{"", suite.Injecting} {
		g.Upgrade(suite.NoBackfill, values)
		out, err := g.Run("scan")
		require.NoError(t, err)
		require.Contains(t, out.Stderr, "Nothing is missing", values)
	}
	mend(t, g, "topology-gate failed .*Cluster API 1.15.0, which does not use the finalizers")
	require.Empty(t, g.MachineSet().GetFinalizers())
}

func TestDoctorDoesNotVouchForAControllerThatItCannotFind(t *testing.T) {
	suite.InstallKind(t, "infrastructure-acme", "infrastructure.cluster.x-k8s.io", "LoneMachine")
	results, _ := installed(t, "rules: {lone: {group: infrastructure.cluster.x-k8s.io, resource: lonemachines, finalizers: [a.test/b]}}").Doctor()
	suite.RequireResult(t, results, "releasers warning the controller behind rule lone on lonemachines.* was not found")
}

func TestDoctorFindsAManagerWithNoLabelByItsWebhook(t *testing.T) {
	suite.InstallKind(t, "infrastructure-helm", "infrastructure.cluster.x-k8s.io", "HelmMachine")
	require.NoError(t, suite.Shared.SetManager("helm", "", 1))
	defer kubectl(t, "delete", "deployment", "helm-controller-manager", "-n", "helm-system")
	require.NoError(t, suite.Shared.AddWebhook("helm", "helmmachines"))
	defer kubectl(t, "delete", "validatingwebhookconfiguration", "helm-webhooks")
	results, _ := installed(t).Doctor()
	suite.RequireResult(t, results, "providers ok infrastructure-helm: Deployment helm-system/helm-controller-manager")
}
