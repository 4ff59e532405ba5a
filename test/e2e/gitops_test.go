//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/edits"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func readManifest(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// labelled gives the manifest's Cluster that value of our label.
func labelled(manifest, value string) string {
	return strings.Replace(manifest, "kind: Cluster\nmetadata: {name: prod}",
		`kind: Cluster`+"\n"+`metadata: {name: prod, labels: {topology-guard.io/protect: "`+value+`"}}`, 1)
}

func (f *site) protect() { f.kubectl("label", "cluster/prod", "topology-guard.io/protect=true") }

// undone returns our records of the edits that were undone, dry runs aside.
func (f *site) undone() []audit.Record {
	return slices.DeleteFunc(f.audit(policy.Restored), func(r audit.Record) bool { return r.DryRun || r.Rule != edits.Rule })
}

// awaitTroubles waits until why gives exactly these for the live Cluster.
func (f *site) awaitTroubles(want ...causes.Reason) []causes.Cause {
	f.t.Helper()
	var report why.Report
	f.await(func() error {
		out, err := f.run("why", "cluster/prod", "-o", "json")
		report = why.Report{}
		require.NoError(f.t, json.Unmarshal([]byte(out.Stdout), &report), "why failed with: %v", err)
		if !slices.EqualFunc(report.Troubles, want, func(c causes.Cause, reason causes.Reason) bool { return c.Reason == reason }) {
			return fmt.Errorf("the troubles are %v", report.Troubles)
		}
		return nil
	})
	return report.Troubles
}

func TestProtectionHoldsUnderFluxUntilGitEndsIt(t *testing.T) {
	t.Parallel()
	manifest := readManifest(t, plainManifest)
	r := fromGit(newSite(t, source), manifest)
	machines := machinesAt(r.namespace)

	r.protect()
	r.awaitReady("True", "")
	undone := len(r.undone())
	require.Positive(t, undone, "Flux has taken the label over, and dropped it")
	for range 2 {
		r.awaitReady("True", "")
	}
	require.Len(t, r.undone(), undone, "it does not try again")

	r.commit("")
	r.awaitReady("False", "is protected")
	r.pods[0].Crash()
	r.awaitReady("False", "failed calling webhook")
	r.startPod()
	r.awaitReady("False", "is protected")
	require.ElementsMatch(t, machines, machinesAt(r.namespace))
	require.Empty(t, r.kubectl("get", "cluster,machines,testcontrolplane,testcluster", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}"))

	troubles := r.awaitTroubles(causes.DeleteWaiting, causes.TemplateMissing)
	require.Contains(t, troubles[0].Message, "Flux's Kustomization flux-system/"+r.namespace+" keeps trying to delete it")
	require.Contains(t, troubles[0].Fix, "revert the commit")
	require.Equal(t, "at-risk delete-waiting", r.scan()["clusters/prod"])
	out, err := r.Kubectl("label", "cluster/prod", "-n", r.namespace, "topology-guard.io/protect-", "--dry-run=server")
	require.NoError(t, err)
	require.Contains(t, out.Stderr, cases.Flux+" keeps trying to delete it, and that will now go through")

	r.commit(strings.Replace(manifest, "replicas: 2", "replicas: 3", 1))
	r.awaitReady("True", "")
	r.awaitMachines(3)
	require.Subset(t, machinesAt(r.namespace), machines)

	r.commit(labelled(manifest, "false"))
	r.awaitReady("True", "")
	r.commit("")
	r.requireCloudEmpty()
	r.awaitReady("True", "")
}

// A hook stands for the time that a real machine takes to go.
func TestARevertInGitLeavesAPrunedClusterPaused(t *testing.T) {
	t.Parallel()
	const hook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/slow"
	manifest := readManifest(t, plainManifest)
	r := fromGit(newSite(t, source), manifest)
	machines := machinesAt(r.namespace)
	r.kubectl("annotate", "machines", "--all", hook+"=")
	r.commit("")
	r.awaitCause("Machine", causes.Hook)
	r.pause(true)
	r.kubectl("wait", "machines", "--all", "--for=condition=Paused", "--timeout="+plane.Patience.String())
	r.kubectl("annotate", "machines", "--all", hook+"-")

	r.commit(manifest)
	r.awaitReady("True", "")
	r.awaitReady("True", "")
	require.Equal(t, edits.Unpause, r.undone()[0].Reason)
	require.Equal(t, "true", r.kubectl("get", "cluster/prod", "-o", "jsonpath={.spec.paused}"))
	require.ElementsMatch(t, machines, machinesAt(r.namespace))

	r.commit("")
	r.kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":false}}`)
	r.requireCloudEmpty()
}

func TestNobodyDropsAProtectedTopologysWorkersInOneStep(t *testing.T) {
	t.Parallel()
	topology := func(groups string) string {
		return readManifest(t, "testdata/class.yaml") + `---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: prod, labels: {topology-guard.io/protect: "yes"}},
  spec: {topology: {classRef: {name: class}, version: v1.33.0, workers: {machineDeployments: [{class: worker, name: spare, replicas: 0}` + groups + `]}}}}`
	}
	r := fromGit(newSite(t, source), topology(", {class: worker, name: md-0, replicas: 2}"))
	machines := machinesAt(r.namespace)

	_, err := r.Kubectl("patch", "cluster/prod", "-n", r.namespace, "--type=merge", "-p",
		`{"spec":{"topology":{"workers":{"machineDeployments":[{"class":"worker","name":"md-1","replicas":1}]}}}}`)
	require.ErrorContains(t, err, "this write would remove its workers md-0.")
	require.Equal(t, "admin", r.audit(policy.Denied)[0].User)
	r.commit(topology(""))
	r.awaitReady("False", "would remove its workers md-0")
	require.ElementsMatch(t, machines, machinesAt(r.namespace))

	r.commit(topology(", {class: worker, name: md-0, replicas: 0}"))
	r.awaitReady("True", "")
	r.commit(topology(""))
	r.awaitReady("True", "")
	r.awaitGroups(1)
	r.awaitMachines(0)
	r.awaitTroubles()

	r.kubectl("delete", "testconfigtemplate/class")
	require.Contains(t, r.awaitTroubles(causes.TemplateMissing)[0].Details[0], "ClusterClass/class → TestConfigTemplate/class")
	r.awaitReady("True", "")
	r.awaitTroubles()
}

func TestARefusedUninstallIsMendedByThePrintedRollback(t *testing.T) {
	t.Parallel()
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newSite(t, source).guard(true, "")
			helm := func(args ...string) error {
				_, err := f.Command(program, append(args, "-n", f.namespace)...).Run()
				return err
			}
			require.NoError(t, helm("install", "prod", plainChart, "--create-namespace"))
			require.NoError(t, helm("upgrade", "prod", plainChart))
			f.awaitMachines(2)
			machines := machinesAt(f.namespace)
			f.protect()
			require.Error(t, helm("uninstall", "prod"))
			require.Error(t, helm("upgrade", "prod", plainChart))

			troubles := f.awaitTroubles(causes.DeleteWaiting, causes.TemplateMissing)
			require.Equal(t, "helm rollback prod 2 -n "+f.namespace, troubles[0].Command)
			require.Equal(t, troubles[0].Command, troubles[1].Command)
			f.paste(program + strings.TrimPrefix(troubles[0].Command, "helm"))
			f.awaitTroubles()
			require.NoError(t, helm("upgrade", "prod", plainChart))
			f.kubectl("scale", "machinedeployment/prod-md-0", "--replicas=3")
			f.awaitMachines(3)
			require.Subset(t, machinesAt(f.namespace), machines)
		})
	}
}

func TestGivingAClusterAwayAsTheRefusalOfItsStripSays(t *testing.T) {
	t.Parallel()
	f := plain(t, "")
	f.protect()
	machines := machinesAt(f.namespace)
	refusal := f.Patch(ctx, f.list("Cluster")[0], strip)
	require.ErrorContains(t, refusal, "Do not delete the Cluster now")
	require.NotContains(t, refusal.Error(), "topology-guard release")

	steps := regexp.MustCompile(`(?m)^  (.*)$`).FindAllStringSubmatch(refusal.Error(), -1)
	require.Len(t, steps, 3)
	f.paste(steps[0][1])
	f.paste(steps[1][1])
	installation := " --installation=" + f.release.Name
	out, err := f.Paste(steps[2][1] + installation)
	require.NoError(t, err)
	drop := regexp.MustCompile(`(?s)in order to detach it.*?:\n(.*?)\n  Safe`).FindStringSubmatch(out.Stdout)
	require.NotNil(t, drop, out.Stdout)
	f.paste(drop[1])
	f.awaitEmpty()
	require.ElementsMatch(t, machines, machinesAt(f.namespace))
}
