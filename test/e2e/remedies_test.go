//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/plane"
)

// These tests follow what why prints, and see the deletion finish.

func (f *site) requireCloudEmpty() {
	f.t.Helper()
	f.awaitEmpty()
	require.Empty(f.t, machinesAt(f.namespace))
}

func TestUnpausingTheCluster(t *testing.T) {
	t.Parallel()
	f := running(t, 1, "")
	f.pause(true)
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	cause := f.awaitCause("Cluster", causes.ClusterPaused).Cause
	require.Empty(t, cause.Command)
	require.Equal(t, causes.Destroys, cause.Remedies[1].Risk)
	f.paste(cause.Remedies[1].Command)
	f.requireCloudEmpty()
}

func TestDeletingTheClusterAfterAPruneTookItsProvidersCluster(t *testing.T) {
	t.Parallel()
	f := running(t, 1, "")
	waitsForMachines.Store(f.namespace, true)
	f.deleteAnyway("testcluster/" + f.list("TestCluster")[0].GetName())
	remedies := f.awaitCause("TestCluster", causes.WaitsForMachines).Cause.Remedies
	require.Equal(t, causes.Destroys, remedies[1].Risk)
	f.paste(remedies[1].Command)
	f.requireCloudEmpty()
}

func TestAnOldCopyOfClusterAPILeftAWebhook(t *testing.T) {
	f := running(t, 1, "")
	require.NoError(t, errors.Join(f.SetManager("old", "", 0), f.AddWebhook("old", "testmachines")))
	f.paste("kubectl delete service/webhook deployment/old-controller-manager -n old-system")
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	cause := f.awaitCause("TestMachine", causes.WebhookRefuses).Cause
	require.Contains(t, cause.Message, "validation.testmachines.test of ValidatingWebhookConfiguration/old-webhooks")
	require.Contains(t, cause.Details, "Its Service, old-system/webhook, does not exist")
	f.paste(cause.Remedies[0].Command)
	f.requireCloudEmpty()
}

func TestADeadAPIServiceKeepsAnEmptyNamespace(t *testing.T) {
	f := newSite(t, target)
	f.kubectl("create", "namespace", f.namespace)
	require.NoError(t, f.ApplyYAML(`---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.test}, spec: {group: metrics.test, version: v1,
  groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: metrics, name: server}}}`))
	f.kubectl("wait", "--for=condition=Available=false", "apiservice/v1.metrics.test") // Until then the namespace would go.
	f.kubectl("delete", "namespace", f.namespace, "--wait=false")
	cause := f.awaitCauseOf("namespace/"+f.namespace, "Namespace", causes.APIUnavailable).Cause
	require.Contains(t, cause.Details[0], "APIService/v1.metrics.test → Service metrics/server")
	out, err := f.run("scan", "-A", "--stuck-after=0s")
	require.NoError(t, err)
	require.Regexp(t, "namespaces/"+f.namespace+" +stuck .*v1.metrics.test", out.Stdout)

	f.paste(cause.Remedies[1].Command)
	f.kubectl("wait", "--for=delete", "namespace/"+f.namespace, "--timeout="+plane.Patience.String())
}

// The real clusterctl loses its connection to the source as it comes to strip the first object of a kind.
func TestAMoveThatStoppedHalfway(t *testing.T) {
	t.Parallel()
	for _, resource := range []string{"testmachines", "machinesets"} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			from, to := running(t, 2, ""), newSite(t, target)
			to.namespace = from.namespace
			require.Error(t, from.moveUntil(to, resource))
			require.ErrorContains(t, from.move(to, from.Kubeconfig), "paused", "to run it again is no way out")

			cause := from.awaitCause("", causes.MoveUnfinished).Cause
			require.Empty(t, cause.Command)
			remedies := cause.Remedies
			require.Contains(t, remedies[0].Text, "Do not unpause")
			out, err := from.run("scan", "--stuck-after=0s")
			require.NoError(t, err)
			require.NotContains(t, out.Stdout, "leaked")

			from.paste(remedies[1].Command)
			from.paste(strings.ReplaceAll(remedies[2].Command, "TARGET", to.Kubeconfig))
			from.awaitEmpty()
			to.awaitMachines(2)
			require.Len(t, machinesAt(to.namespace), 2)
			to.deleteCluster()
			require.Empty(t, machinesAt(to.namespace))
		})
	}
}

func (f *site) move(to *site, kubeconfig string) error {
	move := f.Command("clusterctl", "move", "--namespace", f.namespace, "--kubeconfig", kubeconfig, "--to-kubeconfig", to.Kubeconfig)
	move.Env = append(move.Env, "CLUSTERCTL_DISABLE_VERSIONCHECK=true", "XDG_CONFIG_HOME="+f.t.TempDir())
	_, err := move.Run()
	return err
}

// moveUntil refuses every write from the one that follows the first delete of that resource.
func (f *site) moveUntil(to *site, resource string) error {
	proxy, err := f.NewProxy()
	require.NoError(f.t, err)
	defer proxy.Close()
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		isCut := strings.Contains(fmt.Sprint(proxy.Requests(http.MethodDelete)), "/"+resource+"/")
		if isCut && r.Method == http.MethodPatch {
			w.WriteHeader(http.StatusForbidden)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	kubeconfig, err := f.WriteKubeconfig(proxy.Config)
	require.NoError(f.t, err)
	return f.move(to, kubeconfig)
}
