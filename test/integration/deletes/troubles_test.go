package deletes

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

// The warning of a waiting delete must not be lost in silence when the API server is busy.
func TestUnprotectingTellsOfAWaitingDeleteOrThatItCouldNotLook(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	require.Error(t, suite.As(t, cases.Argo).Delete(ctx, f.cluster))
	suite.AwaitEqual(t, 1, func() int { return len(f.Events(f.cluster)) })

	var latency atomic.Int64
	proxy := suite.NewProxy(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/events") {
			select {
			case <-time.After(time.Duration(latency.Load())):
			case <-r.Context().Done():
				return
			}
		}
		forward.ServeHTTP(w, r)
	})
	f.Pods[0].Crash()
	f.StartVia(proxy.Config)

	unprotect := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"topology-guard.io/protect":null}}}`))
	awaitWarning := func(words string) {
		suite.Await(t, func() error {
			person := suite.As(t, alice, "system:masters")
			require.NoError(t, person.Patch(ctx, f.cluster.DeepCopy(), unprotect, client.DryRunAll))
			if heard := strings.Join(person.Heard(), "\n"); !strings.Contains(heard, words) {
				return fmt.Errorf("want %q in %q", words, heard)
			}
			return nil
		})
	}
	latency.Store(int64(time.Second))
	awaitWarning(cases.Argo + " keeps trying to delete it")
	latency.Store(int64(time.Hour))
	awaitWarning("could not see whether a tool is waiting to delete it")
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
