package deletes

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// addGenerated adds Clusters with every mix of a move's mark and a pause, each with some of what else bears on protection.
func (f *fleet) addGenerated() (clusters []*unstructured.Unstructured) {
	random := rand.New(rand.NewPCG(36, 1))
	values := []string{`"true"`, `"true"`, `"True"`, `""`, `"false"`, `"0"`, "null"}
	for i := range 16 {
		mark := []string{"null", `""`}[i%2]
		reason := []string{"null", `"it is meant"`}[random.IntN(2)]
		cluster := f.Add("Cluster", fmt.Sprint("generated-", i), "")
		f.patch(cluster, fmt.Sprintf(`{"metadata":{"labels":{%q:%s},"annotations":{%q:%s,"topology-guard.io/delete-anyway":%s}},"spec":{"paused":%t}}`,
			protectLabel, values[random.IntN(len(values))], plane.MoveAnnotation, mark, reason, i/2%2 == 0))
		clusters = append(clusters, cluster)
	}
	return clusters
}

func TestTheWebhookTheChartWhyAndDoctorAgreeOnWhatIsProtected(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	clusters := f.addGenerated()
	byFile := "--config=" + suite.WriteFile(t, `{deletionOrder: {mode: deny}, protection: {selector: {matchExpressions: [
		{key: topology-guard.io/protect, operator: Exists}, {key: topology-guard.io/protect, operator: NotIn, values: ["false", "no", "0"]}]}}}`)
	isRefused := func(cluster *unstructured.Unstructured) bool {
		err := f.Plane.Delete(ctx, cluster, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), `"protect.topology-guard.io"`)
	}
	whySays := func(cluster *unstructured.Unstructured, flags ...string) bool {
		out, err := suite.CLI(t, f.Plane, append([]string{"why", "cluster/" + cluster.GetName(), "-n", f.Name, "-o", "json"}, flags...)...).Run()
		require.NoError(t, err)
		var report why.Report
		require.NoError(t, json.Unmarshal([]byte(out.Stdout), &report))
		return report.BeforeDelete.Protected
	}

	protected := map[string]bool{}
	for _, cluster := range clusters {
		if isRefused(cluster) {
			protected[cluster.GetName()] = true
		}
		require.Equal(t, protected[cluster.GetName()], whySays(cluster, "--installation="+f.Name), cluster.GetName())
		require.Equal(t, protected[cluster.GetName()], whySays(cluster, byFile), cluster.GetName())
	}
	require.Greater(t, len(protected), 3)
	require.Less(t, len(protected), len(clusters)-3)
	out, _ := f.Run("doctor") // Its other checks have no part in this.
	require.Contains(t, out.Stdout, fmt.Sprintf(" %d of %d Clusters match", len(protected), len(clusters)+1))

	f.Pods[0].Crash() // The chart's filter then decides alone.
	for _, cluster := range clusters {
		require.Equal(t, protected[cluster.GetName()], isRefused(cluster), cluster.GetName())
	}
}
