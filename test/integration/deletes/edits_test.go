package deletes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const (
	protectLabel = "topology-guard.io/protect"
	dropLabel    = `{"metadata":{"labels":{"topology-guard.io/protect":null}}}`
	unpause      = `{"spec":{"paused":false}}`
)

func withGroups(groups string) string {
	return `{"spec":{"topology":{"classRef":{"name":"class"},"version":"v1.33.0","workers":{` + groups + `}}}}`
}

const (
	twoGroups = `"machineDeployments":[{"class":"w","name":"a","replicas":2},{"class":"w","name":"empty","replicas":0}]`
	onePool   = `"machinePools":[{"class":"w","name":"pool"}]`
)

// outcomeOf sends a merge patch in a dry run, and says what came of it.
func (f *fleet) outcomeOf(user *suite.User, cluster *unstructured.Unstructured, patch string) string {
	stored, logged := cluster.DeepCopy(), len(f.Audit())
	err := user.Patch(ctx, stored, suite.Merge(patch), client.DryRunAll)
	words := []string{"passes"}
	if err != nil {
		require.ErrorContains(f.t, err, `"edits.topology-guard.io"`)
		words = []string{"refused"}
	} else if fmt.Sprint(stored.GetLabels(), stored.GetAnnotations(), stored.Object["spec"]) == fmt.Sprint(cluster.GetLabels(), cluster.GetAnnotations(), cluster.Object["spec"]) {
		words = []string{"undone"}
	}
	for _, record := range f.Audit()[logged:] {
		words = append(words, string(record.Decision)+"/"+string(record.Reason))
	}
	if len(user.Heard()) > 0 {
		words = append(words, "warned")
	}
	return strings.Join(words, " ")
}

func TestEachEditOfACluster(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	f.patch(f.cluster, withGroups(twoGroups+","+onePool))
	going := f.Add("Cluster", "going", "finalizer=cluster.cluster.x-k8s.io annotation=cluster.x-k8s.io/paused= terminating")
	f.patch(going, `{"spec":{"paused":true}}`)
	person, tool, controller := suite.As(t, alice, "system:masters"), suite.As(t, cases.Flux), suite.As(t, cases.Rancher)
	const refused, logged = "refused denied/protected", "passes unprotected/requested warned"
	withReason := strings.Replace(withGroups(`"machinePools":null`), "{", `{"metadata":{"annotations":{"topology-guard.io/delete-anyway":"retired"}},`, 1)
	rows := []struct {
		name     string
		user     *suite.User
		cluster  *unstructured.Unstructured
		patch    string
		up, down string
	}{
		{"an ordinary update", tool, f.cluster, `{"spec":{"paused":true}}`, "passes", "passes"},
		{"a tool drops the label", tool, f.cluster, dropLabel, "undone restored/unprotect warned", "refused"},
		{"a tool sets it to false", tool, f.cluster, `{"metadata":{"labels":{"topology-guard.io/protect":"false"}}}`, logged, "passes"},
		{"a person drops it", person, f.cluster, dropLabel, logged, "passes"},
		{"a controller drops it", controller, f.cluster, dropLabel, logged, "passes"},
		{"a tool unpauses a terminating Cluster", tool, going, unpause, "undone restored/unpause warned", "refused"},
		{"or drops its annotation", tool, going, `{"metadata":{"annotations":null}}`, "undone restored/unpause warned", "refused"},
		{"a person unpauses it", person, going, unpause, "passes", "passes"},
		{"a person drops a group", person, f.cluster, withGroups(`"machineDeployments":[{"class":"w","name":"b"}]`), refused, "refused"},
		{"a tool drops a pool", tool, f.cluster, withGroups(`"machinePools":null`), refused, "refused"},
		{"a controller does", controller, f.cluster, withGroups(`"machinePools":null`), "passes", "passes"},
		{"a tool does, with a reason", tool, f.cluster, withReason, "passes released/stated-reason", "passes"},
		{"a tool drops an empty group, and scales", tool, f.cluster, withGroups(`"machineDeployments":[{"class":"w","name":"a","replicas":0}]`), "passes", "passes"},
	}
	for _, row := range rows {
		assert.Equal(t, row.up, f.outcomeOf(row.user, row.cluster, row.patch), row.name)
	}
	require.Zero(t, f.Metric("topology_guard_errors_total")+f.Metric("topology_guard_service_account_denials_total"))
	f.Upgrade("mode: audit")
	require.Equal(t, "passes restored/unprotect unprotected/requested warned", f.outcomeOf(tool, f.cluster, dropLabel))
	require.Equal(t, "passes denied/protected warned", f.outcomeOf(tool, f.cluster, withGroups(`"machinePools":null`)))
	f.Upgrade("mode: restore")
	f.Pods[0].Crash()
	for _, row := range rows {
		assert.Equal(t, row.down, f.outcomeOf(row.user, row.cluster, row.patch), "%s, in an outage", row.name)
	}
}

// Argo CD is not available here. With Replace=true it sends what Git has as a PUT, under the version that it has just read.
func TestAReplayOfArgoCDsReplace(t *testing.T) {
	t.Parallel()
	f, argo := protectedFleet(t), suite.As(t, "system:serviceaccount:argocd:argocd-application-controller", "system:masters")
	f.patch(f.cluster, `{"metadata":{"finalizers":["cluster.cluster.x-k8s.io"]}}`)
	replace := func() {
		fromGit := plane.Object("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {namespace: " + f.Name + ", name: prod}}")
		fromGit.Object["spec"] = f.cluster.Object["spec"]
		fromGit.SetResourceVersion(f.cluster.GetResourceVersion())
		require.NoError(t, argo.Update(ctx, fromGit))
		f.cluster = fromGit
	}
	replace()
	version := f.cluster.GetResourceVersion()
	replace()
	require.Equal(t, map[string]string{protectLabel: "true"}, f.cluster.GetLabels())
	require.Equal(t, []string{"cluster.cluster.x-k8s.io"}, f.cluster.GetFinalizers())
	require.Equal(t, version, f.cluster.GetResourceVersion(), "a second sync changes nothing")
}

func TestAHugeTopologyCanStillBeScaledAndTrimmed(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	groups := func(count, replicas int) string {
		var list []string
		for i := range count {
			list = append(list, fmt.Sprintf(`{"class":"w","name":"md-%d","replicas":%d}`, i, replicas))
		}
		return withGroups(`"machineDeployments":[` + strings.Join(list, ",") + "]")
	}
	for _, count := range []int{141, 2000} { // The first is the most that the filter searches by itself.
		f.patch(f.cluster, groups(count, 1))
		require.ErrorContains(t, suite.As(t, cases.Flux).Patch(ctx, f.cluster, suite.Merge(groups(count-1, 1))), "would remove its workers")
		f.patch(f.cluster, groups(count, 0))
		f.patch(f.cluster, groups(count-1, 0))
	}
}

func TestAnyValueOfTheLabelProtectsButNo(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for value, protects := range map[string]bool{"True": true, "yes": true, "": true, "false": false, "no": false, "0": false} {
		f.patch(f.cluster, `{"metadata":{"labels":{"topology-guard.io/protect":"`+value+`"}}}`)
		require.Equal(t, []bool{protects, protects}, []bool{try(f.cluster) != nil, try(f.machine) != nil}, "%q", value)
	}
}

func TestAChangeOfSelectorNeedsNoRollout(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	workers := f.Add("MachineDeployment", "md", "")
	f.patch(f.cluster, `{"metadata":{"labels":{"tier":"gold"}}}`)
	f.Upgrade("protection: {selector: {matchLabels: {tier: gold}}}")
	for _, obj := range []client.Object{f.cluster, workers, f.namespace()} {
		require.ErrorContains(t, try(obj), "protected")
	}
	require.Equal(t, "passes unprotected/requested warned", f.outcomeOf(suite.As(t, cases.Flux), f.cluster, `{"metadata":{"labels":{"tier":null}}}`))
}

func TestProtectingEveryClusterWithAnOptOut(t *testing.T) {
	t.Parallel()
	values, err := os.ReadFile(filepath.Join(plane.Root(), "examples/values/protect-all.yaml"))
	require.NoError(t, err)
	f := newFleet(t, string(values))
	denial := try(f.cluster)
	require.ErrorContains(t, denial, "--overwrite topology-guard.io/protect=false")
	f.RunFromDenial(denial, "kubectl label")
	suite.Await(t, func() error { return try(f.cluster) })
}

func TestAPersonsBareStripOfALiveClusterIsRefused(t *testing.T) {
	t.Parallel()
	f, person := newFleet(t), suite.As(t, alice, "system:masters")
	f.patch(f.cluster, `{"metadata":{"finalizers":["cluster.cluster.x-k8s.io"]}}`)
	require.ErrorContains(t, person.Patch(ctx, f.cluster, suite.Strip), "To detach it")
	require.NoError(t, person.Patch(ctx, f.cluster, suite.Merge(`{"metadata":{"finalizers":null},"spec":{"paused":true}}`)))
	require.NoError(t, suite.As(t, cases.Flux).Patch(ctx, f.cluster, suite.Strip))
	require.Equal(t, []string{"denied drop", "restored drop", "restored drop"}, f.Decisions(f.cluster))
	results, _ := f.Doctor("-n", f.Name)
	suite.RequireResult(t, results, "dry-run-strip ok a strip of clusters "+f.Name+"/prod is denied")
}
