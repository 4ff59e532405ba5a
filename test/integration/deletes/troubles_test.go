package deletes

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/suite"
)

// awaitScan waits until the JSON of scan matches.
func (f *fleet) awaitScan(pattern string) {
	f.t.Helper()
	suite.Await(f.t, func() error {
		out, err := f.Run("scan", "-o", "json")
		if err == nil && !regexp.MustCompile("(?s)"+pattern).MatchString(out.Stdout) {
			return fmt.Errorf("want %s in %s", pattern, out.Stdout)
		}
		return err
	})
}

const nothingFound = `"items": \[\]`

func TestScanFindsProtectionInTheWrongPlace(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.awaitScan(nothingFound)
	f.patch(f.network, protect)
	f.awaitScan("protection-misplaced.*is on AcmeCluster/prod, and counts only on the Cluster")
	f.patch(f.cluster, `{"metadata":{"annotations":{"topology-guard.io/protect":"true"}}}`)
	f.awaitScan("protection-misplaced.*is an annotation on it.*kubectl label")
	f.patch(f.cluster, protect)
	f.awaitScan(nothingFound)
	f.patch(f.cluster, `{"metadata":{"annotations":{"topology-guard.io/protect":null}}}`)
	f.Upgrade("protection: {selector: {matchLabels: {tier: gold}}}")
	f.awaitScan("protection-misplaced.*goes by other labels.*tier=gold")
}

func TestOnlyAGroupThatWantsWorkersMissesItsTemplate(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	workers := f.Add("MachineDeployment", "md", "")
	f.Add("MachineSet", "old", "owner=MachineDeployment/md")
	f.awaitScan(`template-missing.*"MachineDeployment/md → AcmeMachineTemplate/prod-workers, which does not exist"\s+\]`)
	f.patch(workers, `{"spec":{"replicas":0}}`)
	f.awaitScan(nothingFound)
}

func TestTheProgramThatKeepsDeletingIsNamedByItsMarks(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	require.Error(t, suite.Shared.Delete(ctx, f.cluster))
	suite.AwaitEqual(t, 1, func() int { return len(f.Events(f.cluster)) })
	f.awaitScan(nothingFound)

	require.Error(t, suite.As(t, cases.Argo).Delete(ctx, f.cluster))
	f.awaitScan("delete-waiting.*" + cases.Argo + " keeps trying")
	f.patch(f.cluster, `{"metadata":{"annotations":{"argocd.argoproj.io/tracking-id":"fleet:cluster.x-k8s.io/Cluster:a/prod"}}}`)
	f.awaitScan("Argo CD's Application fleet keeps trying")
	f.patch(f.cluster, `{"metadata":{"labels":{"helm.toolkit.fluxcd.io/name":"prod","helm.toolkit.fluxcd.io/namespace":"flux-system"}}}`)
	f.awaitScan("Flux's HelmRelease flux-system/prod keeps trying.*suspend")
}

func TestAProtectedClusterIsDetachedFromAnOwnerThatHasGone(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	owner := f.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: owner}}", f.Name)
	f.adopt(owner, f.cluster)
	require.NoError(t, suite.Shared.Delete(ctx, owner))
	f.awaitScan("Its owner, ConfigMap/owner, has been deleted")
	out, err := f.Run("why", "cluster/prod")
	require.NoError(t, err)
	_, err = suite.Shared.Paste(regexp.MustCompile(`kubectl patch .*`).FindString(out.Stdout))
	require.NoError(t, err)
	f.awaitScan(nothingFound)
}
