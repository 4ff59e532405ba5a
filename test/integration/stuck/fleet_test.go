package stuck

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestTheFleetAtAGlance(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	own := func(args ...string) (stdout, stderr string) {
		out, err := g.Run(append(args, "-n", g.Name)...)
		require.NoError(t, err)
		return out.Stdout, out.Stderr
	}
	g.Add("Cluster", "prod", "")
	machine := g.Add("Machine", "hosting-"+g.Name, "owner=Cluster/prod")
	require.NoError(t, suite.Shared.Patch(ctx, machine, suite.Merge(`{"spec":{"providerID":"acme://`+g.Name+`"}}`)))
	g.Add("Cluster", "safe", "label=topology-guard.io/protect")
	g.Add("Cluster", "going", "terminating finalizer=cluster.cluster.x-k8s.io")

	_, notes := own("scan")
	require.Regexp(t, `Cluster \S+/going has been deleting for \w+, which is too short`, notes)
	require.NotContains(t, notes, "Nothing is missing")

	require.NoError(t, suite.Shared.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: g.Name}, Spec: corev1.NodeSpec{ProviderID: "acme://" + g.Name}}))
	_, err := suite.Shared.Kubectl("delete", "cluster/safe", "-n", g.Name)
	require.ErrorContains(t, err, "is protected")
	rows := regexp.MustCompile(`going +unprotected +0 +\d+s +- +-\n.*prod +unprotected +1 +- +self-hosted +-\n.*safe +protected +0 +- +- +\d+s ago, Cluster/safe to admin\n`)
	suite.Await(t, func() error { // The Event comes a moment after the refusal.
		if table, _ := own("status"); !rows.MatchString(table) {
			return fmt.Errorf("the table is:\n%s", table)
		}
		return nil
	})

	answer, _ := own("why", "cluster/prod")
	require.Contains(t, answer, "It runs this very API server")
	encoded, _ := own("status", "-o", "json")
	var fleet scan.Fleet
	require.NoError(t, json.Unmarshal([]byte(encoded), &fleet))
	paste(t, fleet.Items[1].Risks[0].Command)
	table, _ := own("status")
	require.Regexp(t, `prod +protected +1 +- +- +-`, table)
	answer, _ = own("why", "cluster/prod")
	require.Contains(t, answer, "could never finish")

	for want, args := range map[string][]string{
		"^cluster/going\ncluster/prod\ncluster/safe\n:4": {"why", "-n", g.Name, ""},
		"^cluster/going\n:4":                             {"undelete", "-n", g.Name, "cluster/g"},
		"^namespace/kube-system\n:4":                     {"release", "namespace/kube-s"},
		"(?m)^" + g.Name + "$":                           {"audit", "-n", ""},
	} {
		out, err := suite.CLI(t, suite.Shared, append([]string{"__complete"}, args...)...).Run()
		require.NoError(t, err)
		require.Regexp(t, want, out.Stdout)
	}
}
