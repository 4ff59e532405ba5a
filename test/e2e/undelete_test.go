//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/undelete"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const slowHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/slow"

func (f *site) undelete() (report undelete.Report) {
	f.t.Helper()
	out, err := f.run("undelete", "cluster/prod", "--yes", "--reason=test", "-o", "json", "--journal="+filepath.Join(f.t.TempDir(), "journal"))
	require.NoError(f.t, err)
	require.Contains(f.t, out.Stderr, "and not with that of TestCluster/")
	require.NoError(f.t, json.Unmarshal([]byte(out.Stdout), &report))
	return report
}

// The stand-in's control plane has no Machines, so its delete could not be taken back. Here only the Cluster and its workers leave Git.
func TestAClusterThatFluxHasPrunedIsManagedAgainAfterTheRevert(t *testing.T) {
	t.Parallel()
	manifest := readManifest(t, plainManifest)
	r := fromGit(newSite(t, source), manifest)
	machines := machinesAt(r.namespace)
	r.kubectl("annotate", "machines", "--all", slowHook+"=")
	parts, _, _ := strings.Cut(manifest, "---\napiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: TestMachineTemplate")
	r.commit(parts)
	r.awaitCause("Machine", causes.Hook)

	report := r.undelete()
	require.Contains(t, report.Protection, "It is protected")
	require.Contains(t, report.ToDo[0].Fix, "revert")
	r.kubectl("annotate", "machines", "--all", slowHook+"-")
	r.commit(manifest)
	r.awaitReady("True", "")
	r.awaitTroubles()
	require.ElementsMatch(t, machines, machinesAt(r.namespace))

	r.commit(strings.Replace(manifest, "replicas: 2", "replicas: 3", 1))
	r.awaitReady("True", "")
	r.awaitMachines(3)
	require.Subset(t, machinesAt(r.namespace), machines)
	require.Len(t, r.list("MachineSet"), 1, "there was no rollout")
	require.Equal(t, "true", r.kubectl("get", "cluster/prod", "-o", `jsonpath={.metadata.labels.topology-guard\.io/protect}`))
}

func TestARestoredTopologyScalesUpgradesMovesAndGoes(t *testing.T) {
	t.Parallel()
	from, to := newSite(t, source), newSite(t, target)
	to.namespace = from.namespace
	from.guard(true, "").bringUp(1)
	from.scale(2)
	to.guard(true, "")
	machines := machinesAt(from.namespace)
	groupLabels := func(labels string) {
		from.kubectl("patch", "cluster/prod", "--type=json", "-p", `[{"op":"add","path":"/spec/topology/workers/machineDeployments/0/metadata","value":{"labels":`+labels+`}}]`)
	}
	groupLabels(`{"old":"yes"}`)
	from.kubectl("wait", "machinedeployments", "--all", "--for=jsonpath={.metadata.labels.old}=yes")
	from.kubectl("annotate", "machines", "--all", slowHook+"=")
	from.kubectl("delete", "cluster/prod", "--wait=false")
	from.awaitCause("Machine", causes.Hook)

	report := from.undelete()
	require.Equal(t, causes.TemplateMissing, report.ToDo[0].Reason)
	from.paste(report.ToDo[0].Command)
	from.kubectl("annotate", "machines", "--all", slowHook+"-")
	require.Contains(t, fmt.Sprint(from.audit(policy.Released)), "undelete: test")

	groupLabels(`{"new":"yes"}`)
	from.kubectl("wait", "machinedeployments", "--all", "--for=jsonpath={.metadata.labels.new}=yes")
	require.NotContains(t, from.list("MachineDeployment")[0].GetLabels(), "old", "the ClusterClass can still remove a field")
	from.scale(3)
	require.Subset(t, machinesAt(from.namespace), machines)

	from.kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"topology":{"version":"v1.34.0"}}}`)
	from.await(func() error {
		if versions := from.kubectl("get", "machines", "-o", "jsonpath={.items[*].spec.version}"); versions != "v1.34.0 v1.34.0 v1.34.0" {
			return errors.New("the Machines have " + versions)
		}
		return nil
	})
	from.awaitMachines(3)
	from.await(func() error { return from.move(to, from.Kubeconfig) })
	to.awaitMachines(3)
	to.kubectl("label", "cluster/prod", "topology-guard.io/protect-")
	to.kubectl("delete", "cluster/prod", "--wait=false")
	to.requireCloudEmpty()
}

func TestAGroupOfATopologyThatHasLostAllItsMachinesIsMadeAnew(t *testing.T) {
	t.Parallel()
	f := newSite(t, source).guard(true, "")
	f.bringUp(1)
	f.scale(1)
	f.kubectl("patch", "testmachine/"+f.list("TestMachine")[0].GetName(), "--type=json", "-p",
		`[{"op":"add","path":"/metadata/finalizers/-","value":"test.example/slow"}]`)
	f.kubectl("delete", "cluster/prod", "--wait=false")
	f.await(func() error {
		if len(machinesAt(f.namespace)) > 0 || len(f.templates()) > 1 {
			return errors.New("the machine or its templates are still there")
		}
		return nil
	})
	report := f.undelete()
	require.Regexp(t, "MachineDeployment/.* Machine/", fmt.Sprint(report.Lost))
	require.Empty(t, report.ToDo)
	_, err := f.run("release", "testmachines", "--all", "--finalizer=test.example/slow", "--yes", "--reason=test")
	require.NoError(t, err)
	f.awaitMachines(1)
	f.awaitGroups(1)
}
