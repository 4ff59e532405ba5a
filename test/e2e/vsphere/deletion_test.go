//go:build e2e

package vsphere

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestAPlainDeletionLeavesNoVM(t *testing.T) {
	t.Parallel()
	n := running(t, "plain", ownSecret)
	n.DeleteCluster()
	n.requireEmpty()
}

func TestDeletingTheManifest(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]string{"own-secret": ownSecret, "shared-identity": identity} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := running(t, name, login)
			everything := n.everything()
			remove := source.Command("kubectl", "delete", "-f", "-", "--ignore-not-found", "--wait=false")
			remove.Stdin = everything
			_, err := remove.Run()
			require.ErrorContains(t, err, "VSphereCluster "+name+"/prod is still needed by")
			if login == identity {
				require.ErrorContains(t, err, "VSphereClusterIdentity "+name+" is still needed by")
			}
			n.requireEmpty()
			n.KubectlOn(everything, "delete", "-f", "-", "--ignore-not-found", "--timeout="+plane.Patience.String())
		})
	}
}

func TestUninstallingAChart(t *testing.T) {
	t.Parallel()
	n := running(t, "helm", identity)
	helm := n.Helm(suite.Helms(t)["Helm 3"], n.everything())
	require.NoError(t, helm("install"))
	require.Error(t, helm("uninstall"))
	n.requireEmpty()
	require.NoError(t, helm("uninstall"))
}

func TestAProtectedClusterKeepsEveryVM(t *testing.T) {
	t.Parallel()
	n := running(t, "protected", ownSecret)
	before := n.vCenter.vms()
	n.TryToDeleteProtected(n.everything(), "vspherevms.infrastructure.cluster.x-k8s.io")
	n.awaitVMs(3)
	require.Subset(t, n.vCenter.vms(), before)
	n.Unprotect()
	n.requireEmpty()
}

func TestDeletingTheNamespace(t *testing.T) {
	t.Parallel()
	n := running(t, "namespace", ownSecret)
	n.Kubectl("delete", "namespace", n.Name, "--wait=false")
	n.requireEmpty()
	n.Kubectl("wait", "--for=delete", "namespace/"+n.Name, "--timeout="+plane.Patience.String())
}

// pretendJoined does what kubelets would, as clusterctl moves only a Cluster whose machines have all joined.
func (n *customer) pretendJoined() {
	for name := range strings.FieldsSeq(n.Kubectl("get", "machines", "-o", "name")) {
		n.Kubectl("patch", name, "--subresource=status", "--type=merge", "-p", `{"status":{"nodeRef":{"name":"node"}}}`)
	}
	const initialized = `{"status":{"conditions":[{"type":"ControlPlaneInitialized","status":"True","reason":"Initialized",
		"message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`
	n.Kubectl("patch", "cluster/prod", "--subresource=status", "--type=merge", "-p", initialized)
}

func TestAMoveKeepsTheVMsAndTheTargetDeletesThem(t *testing.T) {
	t.Parallel()
	n := running(t, "move", ownSecret)
	n.moveAndRequire(n.vCenter.vms())
	n.DeleteCluster()
	n.requireEmpty()
}

// moveAndRequire moves the tenant to the target, and requires that it has just those VMs there.
func (n *customer) moveAndRequire(vms []string) {
	t := n.T
	move := source.Command("clusterctl", "move", "--namespace", n.Name, "--kubeconfig", source.Kubeconfig, "--to-kubeconfig", target.Kubeconfig)
	move.Env = append(move.Env, "CLUSTERCTL_DISABLE_VERSIONCHECK=true", "XDG_CONFIG_HOME="+t.TempDir())
	n.pretendJoined()
	_, err := move.Run()
	require.NoError(t, err)
	require.Empty(t, n.objects())

	n.Management = target.Plane
	n.Kubectl("wait", "vspherevms", "--all", "--for=jsonpath={.status.ready}=true", "--timeout="+plane.Patience.String())
	require.ElementsMatch(t, vms, n.vCenter.vms())
}

// refused returns a tenant whose deletion has met a changed password.
func refused(t *testing.T, name string) *customer {
	n := running(t, name, ownSecret)
	n.vCenter.setPassword("changed")
	n.Await(func() error {
		n.nudge()
		if !strings.Contains(n.Kubectl("get", "vspherecluster/prod", "-o", "jsonpath={.status}"), "incorrect user name") {
			return errors.New("the provider has not met the refusal")
		}
		return nil
	})
	n.DeleteCluster()
	b := n.AwaitCause(2, "VSphereVM", "credentials-refused", "incorrect user name or password")
	require.Contains(t, b.Cause.Fix, "working credentials in Secret "+name+"/login")
	n.BackOff("vspherevms")
	require.NotEmpty(t, n.AwaitCause(2, "VSphereVM", "credentials-refused").Cause.Releasable, "by the old reports")
	return n
}

func TestOneRunEndsADeletionWhosePasswordWasChanged(t *testing.T) {
	t.Parallel()
	n := refused(t, "password")
	n.Record("vsphere-password-changed")
	n.requireAllListed(n.ReleaseBlockers())
}

func TestADeletionWhosePasswordWasMendedIsLeft(t *testing.T) {
	t.Parallel()
	n := refused(t, "mended")
	resume := n.vCenter.holdPowerOff()
	n.Kubectl("patch", "secret", "login", "-p", `{"stringData":{"password":"changed"}}`)
	n.RequireNothingReleased()
	require.Positive(t, n.vCenter.powerOffs.Load(), "the run's retry has ended the back-off")
	resume()
	n.requireEmpty()
}

func TestWhatIsMendedDuringTheWatchIsLeft(t *testing.T) {
	t.Parallel()
	t.Run("the password, in vCenter alone", func(t *testing.T) {
		t.Parallel()
		n := refused(t, "mend-password")
		n.RequireNothingReleasedIfMended("vspherevms", func() { n.vCenter.setPassword(tenant.Secret) })
		n.requireEmpty()
	})
	t.Run("the Secret, for a role that cannot look", func(t *testing.T) {
		t.Parallel()
		n, _ := withoutSecret(t, "mend-secret")
		n.Kubectl("create", "clusterrolebinding", n.Name, "--clusterrole=topology-guard-oncall", "--user=on-call")
		n.Await(func() error { _, err := n.Run("why", "cluster/prod", "--as=on-call"); return err })
		n.RequireNothingReleasedWhile("vspherevms", func() { n.Apply(ownSecret) }, "--settle=20s", "--as=on-call")
		n.requireEmpty()
	})
}

func TestTheDefaultWatchOutlastsALockOut(t *testing.T) {
	t.Parallel()
	n := refused(t, "locked")
	n.vCenter.setPassword("locked")
	n.Kubectl("patch", "secret", "login", "-p", `{"stringData":{"password":"changed"}}`)
	unlock := time.AfterFunc(90*time.Second, func() { n.vCenter.setPassword("changed") })
	defer unlock.Stop()
	command := suite.CLI(t, n.Management, "release", "cluster/prod", "--blockers", "--yes", "--reason=test", "-n", n.Name)
	command.Slow = true
	out, _ := command.Run() // It fails if it ends before the deletion does.
	t.Log(out.Stderr)
	require.Contains(t, out.Stderr, "Watching for")
	require.Empty(t, out.Stdout)
	n.requireEmpty()
}

func TestTheDefaultWatchEndsADeletionWhosePasswordWasChanged(t *testing.T) {
	t.Parallel()
	n := refused(t, "default-watch")
	n.requireAllListed(n.ReleaseAtItsOwnPace())
}

func TestOneRunEndsADeletionWhoseMachinesWereForcedOut(t *testing.T) {
	t.Parallel()
	n := running(t, "forced-out", ownSecret)
	n.Kubectl("annotate", "machines", "--all", "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test=")
	n.DeleteCluster()
	n.AwaitCause(2, "Machine", "hook")
	_, err := n.Run("release", "machines", "--all", "--finalizer=*", "--yes", "--reason=test")
	require.NoError(t, err)
	n.Await(func() error {
		if out, _ := n.Run("why", "cluster/prod"); !strings.Contains(out.Stdout, "Its Machine is gone") {
			return errors.New(out.Stdout)
		}
		return nil
	})
	n.requireAllListed(n.ReleaseBlockers())
}

// withoutSecret takes the Secret from under the provider's finalizer, and then deletes the Cluster.
func withoutSecret(t *testing.T, name string) (*customer, tenant.Blocker) {
	n := running(t, name, ownSecret)
	n.Kubectl("delete", "secret", "login", "--wait=false")
	out, err := n.Run("why", "secret/login")
	require.NoError(t, err)
	require.Regexp(t, `(?s)kept for as long as these need it.*VSphereCluster/prod`, out.Stdout)
	n.Kubectl("patch", "secret", "login", "-p", `{"metadata":{"finalizers":null}}`)
	n.DeleteCluster()
	return n, n.AwaitCause(2, "VSphereVM", "credentials-gone", "Secret "+name+"/login, which does not exist", "not found")
}

func TestOneRunEndsADeletionWhoseSecretIsGone(t *testing.T) {
	t.Parallel()
	n, _ := withoutSecret(t, "secret-gone")
	n.Record("vsphere-secret-gone")
	n.requireAllListed(n.ReleaseBlockers())
}

func TestCreatingTheSecretAgainFinishesTheDeletion(t *testing.T) {
	t.Parallel()
	n, b := withoutSecret(t, "secret-back")
	require.Contains(t, b.Cause.Fix, "Create that Secret again")
	n.BackOff("vspherevms")
	resume := n.vCenter.holdPowerOff()
	n.Apply(ownSecret)
	n.Paste(b.Cause.Command)
	suite.AwaitEqual(t, true, func() bool { return n.vCenter.powerOffs.Load() > 0 })
	n.RequireNothingReleased()
	resume()
	n.requireEmpty()
}

func TestAMachinesZoneIsNeeded(t *testing.T) {
	t.Parallel()
	n := newTenant(t, "zone", ownSecret)
	n.Values["ZONE"] = "failureDomain: " + n.Name
	n.Apply("zone.yaml")
	n.start()
	for _, kind := range []string{"VSphereFailureDomain", "VSphereDeploymentZone"} {
		_, err := source.Kubectl("delete", kind, n.Name, "--wait=false")
		require.ErrorContains(t, err, kind+" zone is still needed by Machine zone/prod-md-0")
	}
	n.DeleteAnyway("vspheredeploymentzone", n.Name)
	n.Await(func() error { // Its provider may have given it a finalizer.
		_, _ = n.Run("release", "vspheredeploymentzone/"+n.Name, "--finalizer=*", "--reason=test")
		if left := n.Kubectl("get", "vspheredeploymentzones", "-o", "name"); left != "" {
			return errors.New(left)
		}
		return nil
	})
	n.DeleteCluster()
	b := n.AwaitCause(2, "VSphereVM", "reference-missing", "VSphereDeploymentZone/zone, which does not exist")
	require.Contains(t, b.Cause.Fix, "Create that VSphereDeploymentZone again")
	n.Record("vsphere-zone-deleted")
	n.Apply("zone.yaml")
	n.requireEmpty()
}
