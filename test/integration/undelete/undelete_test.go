// Package undelete tests that command beside Kubernetes' own garbage collector, with no other controller. test/e2e has the real ones.
package undelete

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) {
	suite.Main(m, func() error { return errors.Join(suite.Shared.InstallAcme(), suite.Shared.StartGarbageCollector()) })
}

// accident is a Cluster whose workers are terminating. The provider has begun to take one of the two.
type accident struct {
	*suite.Guard
	t   *testing.T
	dir string
}

// paused is what a controller says once it has seen the pause.
const paused = `{"conditions":[{"type":"Paused","status":"True","reason":"Paused","message":"","lastTransitionTime":"2027-01-01T00:00:00Z"}]}`

func newAccident(t *testing.T, g *suite.Guard) *accident {
	a := &accident{g, t, t.TempDir()}
	const machine = "terminating finalizer=machine.cluster.x-k8s.io owner=MachineSet/set"
	cluster := a.Add("Cluster", "prod", "terminating finalizer=cluster.cluster.x-k8s.io", paused)
	a.Add("AcmeCluster", "prod", "owner=Cluster/prod finalizer=acme.test/network")
	a.Add("MachineSet", "set", "terminating finalizer=cluster.x-k8s.io/machineset owner=Cluster/prod", paused)
	a.Add("Machine", "kept", machine, paused, `{"nodeRef":{"name":"node"},"deletion":{"nodeDrainStartTime":"2027-01-01T00:00:00Z"}}`)
	a.Add("AcmeMachine", "kept", "finalizer=acme.test/vm owner=Machine/kept")
	a.Add("Machine", "lost", machine, paused)
	a.Add("AcmeMachine", "lost", "terminating finalizer=acme.test/vm owner=Machine/lost")
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: "prod-kubeconfig"}, StringData: map[string]string{"value": "hunter2"}}
	key.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2"}
	key.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(cluster, cluster.GroupVersionKind())}
	require.NoError(t, suite.Shared.Create(ctx, key))
	return a
}

func unguarded(t *testing.T) *accident { return newAccident(t, suite.Prepare(t, suite.Shared)) }

func (a *accident) args(more ...string) []string {
	return append([]string{"undelete", "cluster/prod", "-n", a.Name, "--reason=a mistake", "--config=" + suite.WriteFile(a.t, "{}")}, more...)
}

func (a *accident) undelete(more ...string) (plane.Output, error) {
	return suite.CLI(a.t, suite.Shared, a.args(append(more, "--journal="+a.dir+"/journal")...)...).Run()
}

func (a *accident) kubectl(args ...string) string {
	a.t.Helper()
	out, err := suite.Shared.Kubectl(append(args, "-n", a.Name)...)
	require.NoError(a.t, err)
	return out.Stdout
}

const kinds = "clusters,machinesets,machines,acmeclusters,acmemachines,secrets"

// versions changes with any write.
func (a *accident) versions() string {
	return a.kubectl("get", kinds, "-o", "jsonpath={.items[*].metadata.resourceVersion}")
}

func (a *accident) isPaused() bool {
	return a.kubectl("get", "cluster/prod", "-o", "jsonpath={.spec.paused}") == "true"
}

// requireRestored requires that only the lost machine is terminating, that each object has its owner, and that no mark is left.
func (a *accident) requireRestored() {
	a.t.Helper()
	var list metav1.PartialObjectMetadataList
	require.NoError(a.t, json.Unmarshal([]byte(a.kubectl("get", kinds, "-o", "json")), &list))
	list.Items = slices.DeleteFunc(list.Items, func(o metav1.PartialObjectMetadata) bool { // The guard is installed beside the Cluster.
		return o.Kind == "Secret" && !strings.HasPrefix(o.Name, "prod-")
	})
	require.Len(a.t, list.Items, 8)
	uids := sets.New[types.UID]()
	for _, o := range list.Items {
		uids.Insert(o.UID)
	}
	for _, o := range list.Items {
		require.Equal(a.t, o.Name == "lost", o.DeletionTimestamp != nil, "%s/%s", o.Kind, o.Name)
		require.NotRegexp(a.t, "topology-guard|paused", fmt.Sprint(o.Annotations))
		if o.Kind != "Cluster" {
			require.Len(a.t, o.OwnerReferences, 1, "%s/%s", o.Kind, o.Name)
			require.True(a.t, uids.Has(o.OwnerReferences[0].UID), "%s/%s", o.Kind, o.Name)
		}
	}
	require.False(a.t, a.isPaused())
	require.Equal(a.t, `node  ["machine.cluster.x-k8s.io"]`, a.kubectl("get", "machine/kept", "-o", "jsonpath={.status.nodeRef.name} {.status.deletion} {.metadata.finalizers}"))
	require.Equal(a.t, "true", a.kubectl("get", "cluster/prod", "-o", `jsonpath={.metadata.labels.topology-guard\.io/protect}`))
}

func TestItWorksWithTheGuardUpDownOrAbsent(t *testing.T) {
	t.Parallel()
	up := newAccident(t, suite.Install(t))
	for _, a := range []*accident{up, newAccident(t, suite.InstallOn(t, suite.Shared)), unguarded(t)} {
		out, err := a.undelete("--yes")
		require.NoError(t, err)
		require.Regexp(t, `(?s)is live again, and has kept 1 Machine.*cannot be kept.*Machine/lost.*Secret \S+/prod-credentials, which does not exist`, out.Stdout)
		require.Regexp(t, `(?s)and not with that of AcmeCluster/prod.*Machine kept was being drained`, out.Stderr)
		a.requireRestored()
		require.NoFileExists(t, a.dir+"/journal")
	}
	var logged []string
	for _, record := range up.Audit() {
		if record.Decision == policy.Released && !record.DryRun && record.Note == "undelete: a mistake" {
			logged = append(logged, record.User+" "+record.Kind)
		}
	}
	require.Subset(t, logged, []string{"admin Cluster", "admin MachineSet", "admin Machine"})
}

func TestTheSameCommandFinishesTheJobAfterEachWrite(t *testing.T) {
	t.Parallel()
	for name, how := range map[string]suite.Interruption{"a kill": suite.Kill, "an outage": suite.Outage} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAccident(t, suite.Install(t))
			_, runs := suite.InterruptEachWrite(t, suite.Shared, how, func() {
				require.Empty(t, a.kubectl("get", "acmemachine/kept", "acmecluster/prod", "secret/prod-kubeconfig", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}"))
			}, a.args("--yes")...)
			require.Greater(t, runs, 20)
			a.requireRestored()
		})
	}
}

func TestWhatGetsNoWrite(t *testing.T) {
	t.Parallel()
	a := unguarded(t)
	requireNoWrite := func(result, words string, args ...string) {
		t.Helper()
		before := a.versions()
		out, _ := a.undelete(args...)
		require.Contains(t, out.Stdout+out.Stderr, words)
		out, err := a.undelete(append(args, "-o", "json")...)
		require.Contains(t, out.Stdout, `"result": "`+result+`"`)
		require.Equal(t, result == "planned" || result == "live", err == nil, err)
		require.Equal(t, before, a.versions())
		require.NoFileExists(t, a.dir+"/journal")
	}
	requireNoWrite("planned", "TIME MATTERS", "--dry-run")
	a.kubectl("annotate", "cluster/prod", plane.MoveAnnotation+"=")
	a.kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":true}}`)
	requireNoWrite("moving", "Do not unpause it here", "--yes")

	a.Guard = suite.Prepare(t, suite.Shared)
	requireNoWrite("gone", "there is no Cluster prod", "--yes")
	a.Add("Cluster", "prod", "")
	requireNoWrite("live", "nothing to take back", "--yes")
	a.kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"spec":{"paused":true}}`)
	a.Add("Machine", "moved", "annotation="+plane.MoveAnnotation+"=")
	requireNoWrite("moving", "Do not unpause it here", "--yes")
}

// requireOnlyPaused runs the command, which must fail with those words, and change nothing but the Cluster's pause.
func (a *accident) requireOnlyPaused(words string, args ...string) plane.Output {
	a.t.Helper()
	others := func() []string { return strings.Fields(a.versions())[1:] }
	before := others()
	out, err := a.undelete(args...)
	require.ErrorContains(a.t, err, words)
	require.Contains(a.t, out.Stdout, "stays paused")
	require.True(a.t, a.isPaused())
	require.Equal(a.t, before, others())
	return out
}

func TestWhenItIsTooLateItOnlyPauses(t *testing.T) {
	t.Parallel()
	a := unguarded(t)
	a.kubectl("delete", "acmecluster/prod", "--wait=false")
	out := a.requireOnlyPaused("AcmeCluster/prod is being deleted", "--yes")
	require.Contains(t, out.Stdout, "Machine/kept")
	saved, err := suite.Shared.Paste("cd " + a.dir + " &&" + regexp.MustCompile(`(?m)^  kubectl get secret.*`).FindString(out.Stdout) + " && cat prod.kubeconfig")
	require.NoError(t, err)
	require.Equal(t, "hunter2", saved.Stdout)

	a = unguarded(t)
	a.kubectl("delete", "namespace", a.Name, "--wait=false")
	_, err = a.undelete("--yes")
	require.ErrorContains(t, err, "its namespace is being deleted")
	require.True(t, a.isPaused())
}

func TestAHalfMovedClusterThatIsRunningItsDeletionIsPaused(t *testing.T) {
	t.Parallel()
	a := unguarded(t)
	a.kubectl("annotate", "cluster/prod", plane.MoveAnnotation+"=")
	a.requireOnlyPaused("Do not unpause it here", "--yes")
}

func TestWhoeverDeclinesCanGoOnEitherWay(t *testing.T) {
	t.Parallel()
	a := unguarded(t)
	cmd, until, terminal := suite.OnTerminal(t, a.args()...)
	until("[y/N] ")
	_, err := terminal.WriteString("n\n")
	require.NoError(t, err)
	require.Regexp(t, `(?s)To keep it, run:.*topology-guard undelete.*which destroys it, run:.*kubectl patch`, until("not accepted"))
	require.Error(t, cmd.Wait())
	require.True(t, a.isPaused())

	a.requireOnlyPaused("--reason is required", "--yes", "--reason=REASON")
	_, err = a.undelete("--yes")
	require.NoError(t, err)
	a.requireRestored()
}

func TestAWriteThatWouldBeRefusedIsFoundBeforeTheFirstRelease(t *testing.T) {
	t.Parallel()
	a := newAccident(t, suite.Install(t))
	require.NoError(t, suite.Shared.ApplyYAML(fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {validations: [{expression: "false", message: frozen}],
  matchConstraints: {namespaceSelector: {matchLabels: {guard: %[1]s}},
    resourceRules: [{apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [machines]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`, a.Name)))
	suite.AwaitEqual(t, true, func() bool {
		_, err := a.undelete("--dry-run")
		return err != nil
	})
	a.kubectl("create", "clusterrolebinding", a.Name+"-on-call", "--clusterrole="+a.Name+"-oncall", "--user="+a.Name)
	out := a.requireOnlyPaused("forbidden", "--yes", "--as="+a.Name)
	require.Contains(t, out.Stdout, "an administrator finishes the job")
	a.requireOnlyPaused("frozen", "--yes")
}

func TestTheJournalHoldsNoSecretAndIsNeverWrittenOverAnotherFile(t *testing.T) {
	t.Parallel()
	a := unguarded(t)
	journal := a.dir + "/journal"
	require.NoError(t, os.WriteFile(journal, []byte("my notes"), 0o600))
	a.requireOnlyPaused("is not a whole journal", "--yes")
	require.NoError(t, os.Rename(journal, a.dir+"/notes"))

	proxy := suite.NewProxy(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && !r.URL.Query().Has("dryRun") {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	_, err := a.undelete("--yes", suite.KubeconfigOf(t, proxy.Config))
	require.Error(t, err)
	content, err := os.ReadFile(journal)
	require.NoError(t, err)
	require.NotRegexp(t, "hunter2|aHVudGVyMg", string(content))
	if path := os.Getenv("TOPOLOGY_GUARD_RECORD_JOURNAL"); path != "" {
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}

	_, err = suite.CLI(t, suite.Shared, a.args("--yes", "--journal="+a.dir+"/other")...).Run()
	require.ErrorContains(t, err, "an earlier run did not finish")
	a.Add("Cluster", "prod", "") // As a tool does after a revert in Git.
	_, err = a.undelete("--yes")
	require.NoError(t, err)
	a.requireRestored()
}
