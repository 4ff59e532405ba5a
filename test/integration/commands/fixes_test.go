package commands

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// remedies are tests that break something, and follow what doctor prints. Each name starts with that of its fix.
type remedies map[string]func(*testing.T)

// DoctorOf requires a fix of every failure. This requires that the manual explains every check that doctor prints.
func TestEveryCheckIsInTheManual(t *testing.T) {
	deployManager(t, "capi-system", "")
	results, err := installed(t).Doctor("--probe-watch")
	require.NoError(t, err, results)
	page, err := os.ReadFile(filepath.Join(plane.Root(), "docs/commands.md"))
	require.NoError(t, err)
	for line := range strings.Lines(results + doctor(t, "--config", suite.WriteFile(t, "{}"))) {
		require.Regexp(t, "(?m)^\\|[^|]*`"+strings.Fields(line)[0]+"`", string(page))
	}
}

func TestFixesThatNeedTheClusterToThemselves(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(clusterRemedies)) {
		t.Run(name, clusterRemedies[name])
	}
}

func TestFixesOfOneRelease(t *testing.T) {
	t.Parallel()
	for _, group := range []remedies{releaseRemedies, tlsRemedies} {
		for name, test := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	}
}

// requireMended requires that the pattern, which starts with a check's name, no longer matches, and that the check passes.
func requireMended(t *testing.T, results, pattern string) {
	t.Helper()
	check := strings.Fields(pattern)[0]
	require.NotRegexp(t, "(?m)^("+pattern+"|"+check+" failed)", results)
	suite.RequireResult(t, results, check+" ok")
}

// mend runs the command in the fix of the result that starts with the pattern, and lets the pods follow.
func mend(t *testing.T, g *suite.Guard, pattern string, placeholders ...string) {
	t.Helper()
	g.Follow(g.FixFor(pattern), placeholders...)
	rollOut(t, g)
	results, _ := g.Doctor()
	requireMended(t, results, pattern)
}

// rollOut plays the Deployment's controller and the kubelet, with one process for all the replicas.
func rollOut(t *testing.T, g *suite.Guard) {
	t.Helper()
	deployment := &appsv1.Deployment{}
	require.NoError(t, suite.Shared.Get(ctx, g.Key(), deployment))
	wanted, running := *deployment.Spec.Replicas, false
	for _, pod := range g.Pods {
		if wanted > 0 && !pod.Ended() && pod.Template.String() == deployment.Spec.Template.String() {
			require.NoError(t, pod.SyncCertificate())
			running = true
		} else {
			pod.Crash()
		}
	}
	if wanted > 0 && !running {
		g.Start()
	}
	deployment.Status = appsv1.DeploymentStatus{Replicas: wanted, ReadyReplicas: wanted}
	require.NoError(t, suite.Shared.Status().Update(ctx, deployment))
}

// installed returns a release whose pods are ready.
func installed(t *testing.T, values ...string) *suite.Guard {
	t.Helper()
	g := suite.InstallOn(t, suite.Shared, values...)
	rollOut(t, g)
	return g
}

func kubectl(t *testing.T, args ...string) {
	t.Helper()
	_, err := suite.Shared.Kubectl(args...)
	require.NoError(t, err)
	require.NoError(t, suite.Shared.AwaitWebhooks())
}
