package stuck

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// inText finds the commands that a runbook or an alert names in a sentence.
var inText = regexp.MustCompile("(?:`|run: )(topology-guard (?:why|scan|status|audit|doctor)[^`\"\n{]*)[`\"]")

func runbookCommands(t *testing.T) []string {
	isForAdministrators := func(command string) bool { return strings.Contains(command, "webhookconfiguration") }
	commands := slices.DeleteFunc(suite.DocCommands(t, "docs/troubleshooting.md"), isForAdministrators)
	for _, page := range []string{"docs/troubleshooting.md", "docs/deleted-by-mistake.md", "charts/topology-guard/files/alerts.yaml"} {
		content, err := os.ReadFile(filepath.Join(plane.Root(), page))
		require.NoError(t, err)
		for _, match := range inText.FindAllStringSubmatch(string(content), -1) {
			commands = append(commands, match[1])
		}
	}
	return commands
}

func TestTheOnCallRoleCanFollowEveryRunbook(t *testing.T) {
	t.Parallel()
	p := suite.OwnPlane(t)
	require.NoError(t, errors.Join(p.InstallClusterAPI("clusters", "machinesets", "machinedeployments"), p.InstallAcme(), p.AnswerRetries(),
		p.CreateManagerAccount(), p.SetManager("capi", "cluster-api", 1), p.SetManager("acme", "infrastructure-acme", 1),
		p.ServeLog("acme", plane.ManagerPod("acme"), func() string { return "" })))
	g := suite.InstallOn(t, p)
	g.Start()
	deployment := &appsv1.Deployment{}
	require.NoError(t, p.Get(ctx, g.Key(), deployment))
	replica := metav1.ObjectMeta{Namespace: g.Name, Name: "replica", Labels: deployment.Spec.Selector.MatchLabels}
	require.NoError(t, p.ServePodLog(replica, "webhook", func() string { return string(g.Pods[0].Stdout()) }))
	_, err := p.Kubectl("create", "clusterrolebinding", "on-call", "--clusterrole="+g.Name+"-oncall", "--user=on-call")
	require.NoError(t, err)
	kubeconfig, err := p.WriteKubeconfig(p.As("on-call"))
	require.NoError(t, err)
	g.Add("Cluster", "prod", cluster)
	g.Add("AcmeCluster", "prod", "owner=Cluster/prod")
	g.Add("AcmeMachine", "m", going+vm, plane.NoCredentials)

	dir := t.TempDir()
	fill := strings.NewReplacer("-n prod", "-n "+g.Name, "NAMESPACE", g.Name, "NAME", "prod", "--blockers", "--blockers --yes --settle=1s",
		"topology-guard audit --from-pods", "topology-guard audit --from-pods", "topology-guard audit", "topology-guard audit --from-pods")
	follow := func(command string) plane.Output {
		out, err := p.Paste("cd " + dir + " && export KUBECONFIG=" + kubeconfig + " && " + command)
		require.NoError(t, err)
		return out
	}
	require.NotContains(t, follow("topology-guard why cluster/prod -n "+g.Name).Stderr, "other kinds")
	var report why.Report
	require.NoError(t, json.Unmarshal([]byte(follow("topology-guard why cluster/prod -o json -n "+g.Name).Stdout), &report))
	follow(report.Blockers[0].Cause.Command)
	follow("kubectl describe deployment acme-controller-manager -n acme-system && kubectl logs deployment/acme-controller-manager -n acme-system")
	results := follow("topology-guard doctor").Stdout
	require.Regexp(t, `reachable +ok`, results)
	require.Regexp(t, `deletion-order +ok`, results)

	commands := runbookCommands(t)
	require.Greater(t, len(commands), 10)
	for _, command := range commands {
		follow(fill.Replace(command))
	}
	require.Contains(t, follow("topology-guard audit --from-pods").Stdout, "acme://m")
}
