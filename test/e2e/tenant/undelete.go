//go:build e2e

package tenant

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/undelete"
	"github.com/topology-guard/topology-guard/test/suite"
)

// slowHook keeps a Machine from going, as a real drain or shutdown would.
const slowHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/slow"

// Running is a tenant whose Cluster has two workers and one Machine of a KubeadmControlPlane, in a provider's cloud.
type Running struct {
	*Tenant
	// Manifest has all of it, and MachineKind is the provider's.
	Manifest, MachineKind string
	// VMs asks the cloud for the IDs of those that run.
	VMs func() []string
	// Nudge has the provider look at its objects again, and RequireEmpty waits until the Cluster has gone and has left nothing.
	Nudge, RequireEmpty func()
}

// Undelete runs the rows of the manual's table that a real provider can produce. start brings a Cluster up, from a ClusterClass or not.
func Undelete(t *testing.T, start func(t *testing.T, name string, fromClass bool) Running) {
	for name, scenario := range map[string]func(Running){
		"paused": Running.pausedAndThenDeleted, "going": Running.workersGoing, "manifest": Running.manifestDeleted,
		"foreground": Running.foregroundDelete, "helm": Running.uninstalled, "late": Running.tooLate, "class": Running.classWorkersGoing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(start(t, "undo-"+name, name == "class"))
		})
	}
}

// AwaitVMs waits until exactly that many Machines are live, each with a VM of its own. It plays the bootstrap provider for workers,
// as the real one waits for a control plane that answers.
func (n Running) AwaitVMs(want int) {
	n.T.Helper()
	n.Await(func() error {
		for _, worker := range n.machines("!cluster.x-k8s.io/control-plane") {
			_, _ = n.Management.Kubectl("patch", worker, "-n", n.Name, "--type=merge", "-p", // It may have gone.
				`{"spec":{"bootstrap":{"dataSecretName":"prod-bootstrap"}}}`)
		}
		states := strings.Fields(n.Kubectl("get", "machines", "-o", `jsonpath={range .items[*]}-{.spec.providerID} {.metadata.deletionTimestamp} {end}`))
		if len(states) != want || slices.Contains(states, "-") || len(n.VMs()) != want {
			n.Nudge()
			return fmt.Errorf("want %d machines, and have %v with the VMs %v", want, states, n.VMs())
		}
		return nil
	})
}

func (n Running) machines(selector string) []string {
	return strings.Fields(n.Kubectl("get", "machines", "-l", selector, "-o", "name"))
}

// slowDown hooks that many workers, and returns the others.
func (n Running) slowDown(count int) (others []string) {
	workers := n.machines("!cluster.x-k8s.io/control-plane")
	n.Kubectl(slices.Concat([]string{"annotate"}, workers[:count], []string{slowHook + "="})...)
	return workers[count:]
}

// awaitHooked waits until Cluster API has taken the deletion as far as the hooks.
func (n Running) awaitHooked(count int) {
	n.T.Helper()
	n.Await(func() error {
		reasons := n.Kubectl("get", "machines", "-l", "!cluster.x-k8s.io/control-plane", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Deleting")].reason}`)
		if strings.Count(reasons, "WaitingForPreTerminateHook") != count || strings.Contains(reasons, "NotDeleting") {
			return errors.New("the workers say: " + reasons)
		}
		return nil
	})
}

// secrets names the keys and the kubeconfig, with their UIDs and data.
func (n Running) secrets() string {
	return n.Kubectl("get", "secrets", "prod-ca", "prod-etcd", "prod-sa", "prod-proxy", "prod-kubeconfig", "-o", "jsonpath={.items[*].metadata.uid} {.items[*].data}")
}

func (n Running) undelete() (undelete.Report, error) {
	n.T.Helper()
	out, err := n.Run("undelete", "cluster/prod", "--yes", "--reason=test", "-o", "json", "--journal="+filepath.Join(n.T.TempDir(), "journal"))
	n.T.Log(out.Stderr, out.Stdout)
	var report undelete.Report
	require.NoError(n.T, json.Unmarshal([]byte(out.Stdout), &report))
	require.NotContains(n.T, out.Stderr, "and not with that of")
	return report, err
}

// restore takes the delete back, and ends the hooks. Only a Machine that the plan has lost may then go.
func (n Running) restore() undelete.Report {
	n.T.Helper()
	report, err := n.undelete()
	require.NoError(n.T, err)
	require.Equal(n.T, undelete.Restored, report.Result)
	require.Contains(n.T, report.Protection, "It is protected")
	n.Kubectl("annotate", "machines", "--all", slowHook+"-")
	return report
}

func (n Running) scale(workers int) {
	n.Kubectl("scale", "machinedeployment/prod-md-0", fmt.Sprint("--replicas=", workers))
	n.AwaitVMs(workers + 1)
}

func (n Running) retire() {
	n.Unprotect()
	n.RequireEmpty()
}

func (n Running) pausedAndThenDeleted() {
	vms, secrets := n.VMs(), n.secrets()
	n.Kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":true}}`)
	n.DeleteCluster()
	offer := n.AwaitCause(1, "Cluster", "cluster-paused").Cause.Remedies[0].Command
	out := n.Paste("cd " + n.T.TempDir() + " && " + offer + " --yes")
	require.Contains(n.T, out.Stdout, "is live again, and has kept 3 Machines")
	n.Paste(regexp.MustCompile(`(?m)^  kubectl patch .*`).FindString(out.Stdout))

	n.scale(3)
	require.Subset(n.T, n.VMs(), vms)
	require.Equal(n.T, secrets, n.secrets())

	n.Kubectl("patch", "machinedeployment/prod-md-0", "--type=merge", "-p", `{"spec":{"template":{"spec":{"version":"v1.34.0"}}}}`)
	n.Await(func() error {
		n.Nudge()
		if n.Kubectl("get", "machines", "-l", "pool=md-0", "-o", `jsonpath={.items[?(@.spec.version=="v1.34.0")].spec.providerID}`) == "" {
			return errors.New("no worker of the new version has a VM")
		}
		return nil
	})
	n.retire()
}

// workersGoing kills the command after each of its writes.
func (n Running) workersGoing() {
	vms, secrets := n.VMs(), n.secrets()
	lost := n.slowDown(1)[0]
	// This keeps the provider's object, so that the command meets a machine that is on its way out.
	providersMachine := n.MachineKind + "/" + n.Kubectl("get", lost, "-o", "jsonpath={.spec.infrastructureRef.name}")
	n.Kubectl("patch", providersMachine, "--type=json", "-p", `[{"op":"add","path":"/metadata/finalizers/-","value":"test.example/slow"}]`)
	lostID := n.Kubectl("get", lost, "-o", "jsonpath={.spec.providerID}")
	kept := slices.DeleteFunc(vms, func(vm string) bool { return strings.HasSuffix(lostID, vm) })
	require.Len(n.T, kept, 2)
	n.DeleteCluster()
	n.awaitHooked(1)
	n.Kubectl("wait", providersMachine, "--for=jsonpath={.metadata.deletionTimestamp}")

	plan, err := n.Run("undelete", "cluster/prod", "--dry-run", "--reason=test")
	require.NoError(n.T, err)
	require.Regexp(n.T, "(?s)cannot be kept.*"+lostID, plan.Stderr)
	_, kills := suite.InterruptEachWrite(n.T, n.Management, suite.Kill, func() { require.Subset(n.T, n.VMs(), kept) },
		"undelete", "cluster/prod", "-n", n.Name, "--yes", "--reason=test")
	n.T.Log("it was killed", kills, "times")
	require.Greater(n.T, kills, 20)

	n.Kubectl("annotate", "machines", "--all", slowHook+"-")
	n.Await(func() error { // The provider's own finalizer goes first.
		n.Nudge()
		if left := n.Kubectl("get", providersMachine, "-o", "jsonpath={.metadata.finalizers}"); left != `["test.example/slow"]` {
			return errors.New("it still has " + left)
		}
		return nil
	})
	_, err = n.Run("release", providersMachine, "--finalizer=test.example/slow", "--yes", "--reason=test")
	require.NoError(n.T, err)
	n.AwaitVMs(3)
	require.Subset(n.T, n.VMs(), kept)
	require.Equal(n.T, secrets, n.secrets())
	n.retire()
}

// comesBackWhole deletes in some way, and requires that every VM and key is kept, and that the step mends the rest.
func (n Running) comesBackWhole(remove func(), mend func(undelete.Report)) {
	vms, secrets := n.VMs(), n.secrets()
	n.slowDown(2)
	remove()
	n.awaitHooked(2)
	report := n.restore()
	require.Len(n.T, report.Kept, 3)
	require.Regexp(n.T, "template-missing.*MachineTemplate/prod, which does not exist", fmt.Sprint(report.ToDo))
	mend(report)
	n.scale(3)
	require.Subset(n.T, n.VMs(), vms)
	require.Equal(n.T, secrets, n.secrets())
	n.retire()
}

func (n Running) applyAgain(undelete.Report) { n.KubectlOn(n.Manifest, "apply", "-f", "-") }

func (n Running) manifestDeleted() {
	n.comesBackWhole(func() {
		remove := n.Management.Command("kubectl", "delete", "-f", "-", "--wait=false")
		remove.Stdin = n.Manifest
		_, err := remove.Run()
		require.ErrorContains(n.T, err, "is still needed by")
	}, n.applyAgain)
}

func (n Running) foregroundDelete() {
	n.comesBackWhole(func() { n.Kubectl("delete", "cluster/prod", "--cascade=foreground", "--wait=false") }, n.applyAgain)
}

func (n Running) uninstalled() {
	helm := n.Helm(suite.Helms(n.T)["Helm 3"], n.Manifest)
	require.NoError(n.T, helm("install"))
	n.comesBackWhole(func() { require.Error(n.T, helm("uninstall")) }, func(report undelete.Report) {
		n.Paste(suite.Helms(n.T)["Helm 3"] + strings.TrimPrefix(report.ToDo[0].Command, "helm"))
	})
}

func (n Running) tooLate() {
	member := n.machines("cluster.x-k8s.io/control-plane")[0]
	n.Kubectl("patch", member, "--type=json", "-p", `[{"op":"add","path":"/metadata/finalizers/-","value":"test.example/slow"}]`)
	n.DeleteCluster()
	n.Await(func() error {
		n.Nudge()
		if left := n.Kubectl("get", n.MachineKind, "-o", "name"); left != "" {
			return errors.New("still there: " + left)
		}
		return nil
	})
	uid := n.Kubectl("get", "cluster/prod", "-o", "jsonpath={.metadata.uid}")
	report, err := n.undelete()
	require.ErrorContains(n.T, err, "too few for etcd's quorum")
	require.Equal(n.T, undelete.TooLate, report.Result)
	require.Equal(n.T, uid+" true", n.Kubectl("get", "cluster/prod", "-o", "jsonpath={.metadata.uid} {.spec.paused}"))
	n.Kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":false}}`)
	_, err = n.Run("release", member, "--finalizer=test.example/slow", "--yes", "--reason=test")
	require.NoError(n.T, err)
	n.RequireEmpty()
}

// classWorkersGoing follows the printed command for the generated templates, which Cluster API deletes at once.
func (n Running) classWorkersGoing() {
	vms, secrets := n.VMs(), n.secrets()
	n.slowDown(2)
	n.DeleteCluster()
	n.awaitHooked(2)
	report := n.restore()
	require.Len(n.T, report.ToDo, 1)
	n.Paste(report.ToDo[0].Command)
	n.Kubectl("patch", "cluster/prod", "--type=json", "-p", `[{"op":"replace","path":"/spec/topology/workers/machineDeployments/0/replicas","value":3}]`)
	n.AwaitVMs(4)
	require.Subset(n.T, n.VMs(), vms)
	require.Equal(n.T, secrets, n.secrets())
	n.retire()
}
