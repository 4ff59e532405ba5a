//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const (
	plainChart    = "testdata/plain"
	plainManifest = plainChart + "/templates/cluster.yaml"
)

// plain returns a Cluster with no ClusterClass, whose provider needs its cluster object and its Secret to delete anything.
func plain(t *testing.T, values string) *site {
	f := newSite(t, source).guard(true, values)
	f.kubectl("create", "namespace", f.namespace)
	f.kubectl("create", "-f", plainManifest)
	f.awaitMachines(2)
	require.Len(t, machinesAt(f.namespace), 3, "with the network")
	return f
}

func (f *site) deleteManifest(flags ...string) error {
	_, err := f.Kubectl(append([]string{"delete", "-f", plainManifest, "-n", f.namespace, "--ignore-not-found"}, flags...)...)
	return err
}

func (f *site) requireNoSecret() {
	f.t.Helper()
	require.Empty(f.t, f.kubectl("get", "secret", "prod-credentials", "--ignore-not-found"))
}

func TestDeletingAManifestGetsStuckUnlessItIsRefused(t *testing.T) {
	t.Parallel()
	f := plain(t, "mode: audit")
	require.NoError(t, f.deleteManifest("--wait=false"))
	f.awaitCause("TestMachine", "credentials-gone")
	require.Len(t, machinesAt(f.namespace), 3)
	require.Len(t, f.audit(policy.Denied), 3, "mode audit has logged the Secret, the provider's cluster and the control plane")
}

func TestDeletingAManifest(t *testing.T) {
	t.Parallel()
	for _, cascade := range []string{"background", "foreground"} {
		t.Run(cascade, func(t *testing.T) {
			t.Parallel()
			f := plain(t, "")
			err := f.deleteManifest("--cascade="+cascade, "--wait=false")
			require.ErrorContains(t, err, "/prod-credentials is still needed by TestCluster")
			require.ErrorContains(t, err, "/prod is still needed by Machine")
			f.requireCloudEmpty()
			require.NoError(t, f.deleteManifest())
			f.requireNoSecret()
		})
	}
}

func TestUninstallingAChart(t *testing.T) {
	t.Parallel()
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newSite(t, source).guard(true, "")
			helm := func(args ...string) (plane.Output, error) {
				return f.Command(program, append(args, "-n", f.namespace)...).Run()
			}
			_, err := helm("install", "prod", plainChart, "--create-namespace")
			require.NoError(t, err)
			f.awaitMachines(2)

			_, err = helm("uninstall", "prod")
			require.ErrorContains(t, err, "failed to delete release")
			status, err := helm("status", "prod")
			require.NoError(t, err)
			require.Contains(t, status.Stdout, "STATUS: uninstalling")
			f.requireCloudEmpty()
			_, err = helm("uninstall", "prod")
			require.NoError(t, err)
			f.requireNoSecret()
		})
	}
}

func TestDeletingTheNamespace(t *testing.T) {
	t.Parallel()
	f := plain(t, "")
	f.kubectl("delete", "namespace", f.namespace, "--timeout="+plane.Patience.String())
	require.Empty(t, machinesAt(f.namespace))
	require.NotEmpty(t, f.audit(policy.Denied))
}

func TestDeletingTheClusterInTheForeground(t *testing.T) {
	t.Parallel()
	f := plain(t, "")
	f.kubectl("delete", "cluster", "prod", "--cascade=foreground", "--wait=false")
	f.requireCloudEmpty()
}

func TestAPlainDeleteAndAProvidersOwnCleanupMeetNoRefusal(t *testing.T) {
	t.Parallel()
	f := plain(t, "")
	f.kubectl("patch", "testcluster", "prod", "--type=merge", "-p", `{"spec":{"deletesSecret":true}}`)
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	f.requireCloudEmpty()
	f.requireNoSecret()
	require.Empty(t, f.audit(policy.Denied))
}

func TestAPruneOfTheProvidersClusterIsRefused(t *testing.T) {
	t.Parallel()
	f := plain(t, "")
	_, err := f.Kubectl("delete", "testcluster", "prod", "-n", f.namespace)
	for _, machine := range f.list("Machine") {
		require.ErrorContains(t, err, "Machine "+f.namespace+"/"+machine.GetName())
	}
	require.Nil(t, f.list("TestCluster")[0].GetDeletionTimestamp())
	f.deleteCluster()
}
