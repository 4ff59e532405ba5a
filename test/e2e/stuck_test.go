//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
)

// run runs a command of the real binary in the fleet's namespace.
func (f *site) run(args ...string) (plane.Output, error) {
	f.t.Helper()
	binary, err := plane.Binary()
	require.NoError(f.t, err)
	if f.release != nil {
		args = append(args, "--installation="+f.release.Name)
	}
	return f.Command(binary, append(args, "-n", f.namespace)...).Run()
}

func (f *site) paste(command string) {
	f.t.Helper()
	require.NotEmpty(f.t, command)
	_, err := f.Paste(command)
	require.NoError(f.t, err)
}

// awaitCause waits until each blocker of the Cluster is of that kind and has that cause, and returns the first.
func (f *site) awaitCause(kind string, reason causes.Reason) why.Blocker {
	f.t.Helper()
	return f.awaitCauseOf("cluster/prod", kind, reason)
}

func (f *site) awaitCauseOf(subject, kind string, reason causes.Reason) why.Blocker {
	f.t.Helper()
	var report why.Report
	f.await(func() error {
		out, err := f.run("why", subject, "-o", "json")
		report = why.Report{}
		if json.Unmarshal([]byte(out.Stdout), &report) != nil || len(report.Blockers) == 0 {
			return fmt.Errorf("no blocker: %w %s", err, out.Stdout)
		}
		for _, b := range report.Blockers {
			if kind != "" && b.Kind != kind || b.Cause.Reason != reason {
				return fmt.Errorf("%s/%s: %v", b.Kind, b.Name, b.Cause)
			}
		}
		return nil
	})
	return report.Blockers[0]
}

func (f *site) releaseBlockers(args ...string) (plane.Output, error) {
	return f.run(append([]string{"release", "cluster/prod", "--blockers", "--yes", "--reason=test", "--settle=5s"}, args...)...)
}

func running(t *testing.T, machines int, values string) *site {
	f := newSite(t, source).guard(true, values)
	f.bringUp(1)
	f.scale(machines)
	return f
}

func (f *site) deleteAnyway(object string) {
	f.kubectl("annotate", object, "topology-guard.io/delete-anyway=test")
	f.kubectl("delete", object, "--wait=false")
}

// stuck returns a Cluster whose deletion waits for a provider that has lost its credentials.
func stuck(t *testing.T, machines int) *site {
	f := running(t, machines, "")
	f.deleteAnyway("secret/prod-credentials")
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	f.awaitCause("TestMachine", causes.CredentialsGone)
	return f
}

// requireListed requires that the command has named exactly the machines that the cloud still holds.
func (f *site) requireListed(out plane.Output, err error) {
	f.t.Helper()
	require.NoError(f.t, err)
	f.t.Log(out.Stderr, out.Stdout)
	require.NotEmpty(f.t, machinesAt(f.namespace))
	listed := sets.New(regexp.MustCompile(`acme://\S+`).FindAllString(out.Stdout, -1)...)
	require.ElementsMatch(f.t, machinesAt(f.namespace), sets.List(listed))
	require.Empty(f.t, f.list(layers...))
}

func TestTheProvidersCredentialsAreGoneAndAnOnCallUserGivesUp(t *testing.T) {
	t.Parallel()
	f := stuck(t, 2)
	f.kubectl("create", "clusterrolebinding", f.namespace, "--clusterrole="+f.release.Name+"-oncall", "--user="+f.namespace)
	as := "--as=" + f.namespace
	var out plane.Output
	f.await(func() (err error) { out, err = f.run("why", "cluster/prod", as); return err })
	t.Log(out.Stdout)
	require.Regexp(t, `(?s)2 TestMachines.*prod-credentials, which could not be looked up.*acme://`, out.Stdout)
	out, err := f.run("scan", "--stuck-after=0s", as)
	require.NoError(t, err)
	require.Regexp(t, `^NAMESPACE.*\n(\S+ +testmachines/.*prod-credentials.*\n){2}$`, out.Stdout)

	f.requireListed(f.releaseBlockers(as))
	for _, r := range f.audit(policy.Released) {
		if r.User == f.namespace && !r.DryRun {
			require.Contains(t, []string{"TestMachine", "IPAddressClaim"}, r.Kind, "Cluster API does all the rest")
		}
	}
}

func TestAHook(t *testing.T) {
	t.Parallel()
	f := running(t, 2, "")
	held := f.list("Machine")[0].GetName()
	f.kubectl("annotate", "machine", held, "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup=backup-operator")
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	blocker := f.awaitCause("Machine", causes.Hook)
	require.Equal(t, held, blocker.Name)
	require.Contains(t, blocker.Cause.Message, "/backup (owner: backup-operator)")
	_, err := f.releaseBlockers("--stuck-after=0s")
	require.ErrorContains(t, err, "nothing that is left may be released")
	f.paste(blocker.Cause.Remedies[1].Command)
	f.awaitEmpty()
	f.requireNothingRefused()
}

func TestADrain(t *testing.T) {
	t.Parallel()
	f := running(t, 1, "")
	// With no kubelet, it never stops.
	require.NoError(t, workload.Create(ctx, plane.Object(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: db-0},
		spec: {nodeName: %s, containers: [{name: c, image: c}]}}`, nodeOf(f.list("TestMachine")[0]).Name))))
	f.setGroups(1, 0)
	f.await(func() error {
		if cause := f.awaitCause("Machine", causes.Drain).Cause; !strings.Contains(cause.Details[0], "db-0") {
			return fmt.Errorf("the pod is not named: %v", cause)
		}
		return nil
	})
	f.paste(f.awaitCause("Machine", causes.Drain).Cause.Remedies[1].Command)
	f.awaitMachines(0)
	f.deleteCluster()
}

func TestTheClustersFinalizerWasClearedByHand(t *testing.T) {
	t.Parallel()
	f := running(t, 2, "mode: audit")
	f.pause(true)
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	require.NoError(t, f.Patch(ctx, f.list("Cluster")[0], strip))
	f.awaitCause("", causes.ClusterGone)
	out, err := f.releaseBlockers("--stuck-after=0s", "--settle=2s") // Nothing is known of what this provider does without a Cluster.
	f.requireListed(out, err)
	require.Contains(t, out.Stdout, "First check that it has not moved")
	require.NotContains(t, out.Stdout, "Delete them by hand")
	_, err = f.releaseBlockers()
	require.NoError(t, err, "it can be repeated")
}

func TestAReleaseByNameShowsTheMachinesThatTheCollectorWouldTake(t *testing.T) {
	t.Parallel()
	f := running(t, 2, "")
	machines := machinesAt(f.namespace)
	f.pause(true)
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	refusal := f.Patch(ctx, f.list("Cluster")[0], strip)
	require.ErrorContains(t, refusal, "--blockers")
	require.NotRegexp(t, "--finalizer|--rule|kubectl patch", refusal.Error())

	out, err := f.run("release", "cluster/prod", "--finalizer=cluster.cluster.x-k8s.io", "--reason=test")
	require.ErrorContains(t, err, "pass --yes")
	require.Regexp(t, `(?s)acme://.*garbage collector then deletes.*Machine/`, out.Stderr)
	require.Len(t, f.list("Cluster"), 1)
	require.ElementsMatch(t, machines, machinesAt(f.namespace))
	f.pause(false)
	f.awaitEmpty()
}

func TestTheManagerIsNotReady(t *testing.T) {
	f := running(t, 1, "")
	require.NoError(t, f.Core.Stop())
	restart := sync.OnceValue(f.Core.Start)
	defer func() { require.NoError(t, restart()) }() // Without it, a failure here would time out every later test.
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	blocker := f.awaitCause("Cluster", causes.ControllerNotReady)
	require.NoError(t, restart())
	require.Len(t, blocker.ProviderIDs, 1, "a release would orphan what is beneath it")
	require.Equal(t, causes.Destroys, blocker.Cause.Remedies[1].Risk)
	f.paste(blocker.Cause.Remedies[1].Command)
	f.awaitEmpty()
}

func TestTheGuardRefusesTheManager(t *testing.T) {
	t.Parallel()
	f := running(t, 0, "releasers: [system:serviceaccount:elsewhere:capi-manager]")
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	cause := f.awaitCause("MachineSet", causes.GuardRefuses).Cause
	require.Contains(t, cause.Message, plane.Manager)
	require.Empty(t, cause.Releasable)
	f.paste(cause.Command)
	f.awaitEmpty()
}

func TestTheGuardsNamespaceWasDeleted(t *testing.T) {
	f := stuck(t, 1)
	f.pods[0].Crash()
	f.kubectl("delete", "namespace", f.release.Name)
	f.release = nil
	out, err := f.run("scan", "--stuck-after=0s")
	require.NoError(t, err)
	require.Contains(t, out.Stdout, "testmachines/")
	f.requireListed(f.releaseBlockers())
	f.paste(regexp.MustCompile(`To finish the uninstall, run: (.*)`).FindStringSubmatch(out.Stderr)[1])
	out, err = f.run("scan")
	require.NoError(t, err)
	require.NotContains(t, out.Stderr, "uninstall")
}

func TestFullAnnotationsInANamespaceThatWasForcedOut(t *testing.T) {
	t.Parallel()
	f := stuck(t, 1)
	machine := f.list("TestMachine")[0]
	room := 256<<10 - len("padding")
	for key, value := range machine.GetAnnotations() {
		room -= len(key) + len(value)
	}
	require.NoError(t, f.Patch(ctx, machine, merge(`{"metadata":{"annotations":{"padding":"`+strings.Repeat("x", room)+`"}}}`)))
	require.NoError(t, f.Create(ctx, plane.Object("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: "+f.namespace+", name: kept, finalizers: [backup.test/keep]}}")))
	f.kubectl("delete", "namespace", f.namespace, "--wait=false")
	f.await(func() error {
		if out, err := f.run("why", "namespace/"+f.namespace); !regexp.MustCompile(`(?s)TestMachine/.*ConfigMap/kept|ConfigMap/kept.*TestMachine/`).MatchString(out.Stdout) {
			return fmt.Errorf("%w: %s", err, out.Stdout)
		}
		return nil
	})
	f.await(func() error {
		namespace := &corev1.Namespace{}
		if err := f.Get(ctx, client.ObjectKey{Name: f.namespace}, namespace); err != nil {
			return client.IgnoreNotFound(err)
		}
		namespace.Spec.Finalizers = nil
		return fmt.Errorf("the namespace is there: %w", f.SubResource("finalize").Update(ctx, namespace))
	})
	f.awaitCause("", causes.NamespaceGone)

	release := func() (advice string) {
		out, _ := f.run("release", "testmachine/"+machine.GetName(), "--finalizer=*", "--reason=test")
		_, advice, _ = strings.Cut(out.Stderr, "irst run: ")
		return advice
	}
	var followed []string
	for advice := release(); advice != "" && len(followed) < 3; advice = release() {
		f.paste(advice)
		followed = append(followed, strings.Fields(advice)[1])
	}
	require.Equal(t, []string{"create", "annotate"}, followed)
	require.True(t, apierrors.IsNotFound(f.Get(ctx, client.ObjectKeyFromObject(machine), machine)))
}
