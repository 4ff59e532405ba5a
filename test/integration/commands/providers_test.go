package commands

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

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
	g := installed(t, suite.Enforced)
	g.MachineSet()
	mend(t, g, "coverage warning no rule covers the provider kinds in machines.acme.test")

	results, err := g.Doctor()
	require.NoError(t, err)
	advice := regexp.MustCompile("releasers ok rules.cluster-api.releasers admits any .*").FindString(results)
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
	results, err := installed(t).Doctor()
	require.Error(t, err)
	suite.RequireResult(t, results, "providers warning cluster-api: Deployment capi-system/manager runs as .* is not ready")
	suite.RequireResult(t, results, "topology-gate ok .* capi-system/manager")
	suite.RequireResult(t, results, "topology-gate failed .* clusters-a/cluster-api")
	suite.RequireResult(t, results, "releasers failed .* system:serviceaccount:clusters-a:capi-manager, which is not in releasers")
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
