//go:build e2e

// Package tenant has what the tests of each real provider share.
package tenant

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// Secret stands for every Secret's data, and all bootstrap content.
const Secret = "never-to-be-saved"

// Tenant is a namespace with the Cluster prod.
type Tenant struct {
	T          *testing.T
	Name       string
	Management *plane.Plane
	// Values fill in its manifests.
	Values map[string]string
}

// New creates the namespace. If the test fails, it shows what why and the provider last said.
func New(t *testing.T, management *plane.Plane, provider *plane.Provider, name string) *Tenant {
	n := &Tenant{t, name, management, map[string]string{"NAME": name, "SECRET": Secret}}
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := n.Run("why", "cluster/prod")
			t.Log(out.Stdout, out.Stderr)
			lines := slices.DeleteFunc(strings.Split(provider.Stderr(), "\n"), func(line string) bool { return !strings.Contains(line, name+"/") })
			t.Logf("the provider's last lines:\n%s", strings.Join(lines[max(0, len(lines)-8):], "\n"))
		}
	})
	n.Kubectl("create", "namespace", name)
	return n
}

// Record saves a snapshot, which must give the answer that the cluster gives, and hold no secret.
func (n *Tenant) Record(name string, secrets ...string) {
	n.T.Helper()
	saved := suite.Record(n.T, suite.CLI(n.T, n.Management, "why", "cluster/prod", "-n", n.Name), name)
	const inBase64 = "bmV2ZXItdG8tYmUtc2F2Z"
	for _, hidden := range append(secrets, Secret, inBase64, "PRIVATE KEY") {
		require.NotContains(n.T, saved, hidden)
	}
}

// Manifest returns a file of testdata, with the Values filled in.
func (n *Tenant) Manifest(file string) string {
	n.T.Helper()
	text, err := os.ReadFile("testdata/" + file)
	require.NoError(n.T, err)
	return os.Expand(string(text), func(key string) string { return n.Values[key] })
}

// Apply applies such a file.
func (n *Tenant) Apply(file string) {
	n.T.Helper()
	n.KubectlOn(n.Manifest(file), "apply", "-f", "-")
}

// KubectlOn runs kubectl on some input.
func (n *Tenant) KubectlOn(stdin string, args ...string) {
	n.T.Helper()
	cmd := n.Management.Command("kubectl", args...)
	cmd.Stdin = stdin
	_, err := cmd.Run()
	require.NoError(n.T, err)
}

// Kubectl runs it in the tenant's namespace, and returns its output.
func (n *Tenant) Kubectl(args ...string) string {
	n.T.Helper()
	out, err := n.Management.Kubectl(append([]string{"-n", n.Name}, args...)...)
	require.NoError(n.T, err)
	return out.Stdout
}

// Run runs a command of the real binary in the tenant's namespace.
func (n *Tenant) Run(args ...string) (plane.Output, error) {
	return suite.CLI(n.T, n.Management, append(args, "-n", n.Name)...).Run()
}

// Paste runs a command that the product has printed.
func (n *Tenant) Paste(command string) plane.Output {
	n.T.Helper()
	require.NotEmpty(n.T, command)
	out, err := n.Management.Paste(command)
	require.NoError(n.T, err)
	return out
}

// ReleaseBlockers runs release --blockers on the Cluster.
func (n *Tenant) ReleaseBlockers(flags ...string) (plane.Output, error) {
	out, err := n.Run(append([]string{"release", "cluster/prod", "--blockers", "--yes", "--reason=test", "--settle=5s"}, flags...)...)
	n.T.Log(out.Stderr, out.Stdout)
	return out, err
}

// RequireNothingReleasedIfMended mends a failure at a random moment of a run's watch.
func (n *Tenant) RequireNothingReleasedIfMended(kind string, mend func()) {
	n.T.Helper()
	const settle = 20 * time.Second
	delay := rand.N(settle - 5*time.Second)
	n.T.Log("the failure is mended after", delay)
	n.RequireNothingReleasedWhile(kind, func() { time.Sleep(delay); mend() }, "--settle="+settle.String())
}

// RequireNothingReleasedWhile does something once a run has asked the objects of a kind for a retry. The deletion may then finish
// before the run does.
func (n *Tenant) RequireNothingReleasedWhile(kind string, meanwhile func(), flags ...string) {
	n.T.Helper()
	ended := make(chan plane.Output, 1)
	go func() {
		out, _ := n.Run(append([]string{"release", "cluster/prod", "--blockers", "--yes", "--reason=test"}, flags...)...)
		ended <- out
	}()
	n.Await(func() error {
		if !strings.Contains(n.Kubectl("get", kind, "-o", "jsonpath={.items[*].metadata.annotations}"), "topology-guard.io/retry") {
			return errors.New("the run has asked for no retry")
		}
		return nil
	})
	meanwhile()
	out := <-ended
	n.T.Log(out.Stderr)
	require.Empty(n.T, out.Stdout)
	require.Regexp(n.T, "nothing that is left may be released|Cluster/prod is gone", out.Stderr)
}

// ReleaseAtItsOwnPace runs release --blockers with its default flags, which must take one question and one watch.
func (n *Tenant) ReleaseAtItsOwnPace() (plane.Output, error) {
	n.T.Helper()
	began := time.Now()
	command := suite.CLI(n.T, n.Management, "release", "cluster/prod", "--blockers", "--yes", "--reason=test", "-n", n.Name)
	command.Slow = true
	out, err := command.Run()
	n.T.Log(time.Since(began), out.Stderr, out.Stdout)
	require.Greater(n.T, time.Since(began), 10*time.Minute)
	require.Equal(n.T, 1, strings.Count(out.Stderr, "FINALIZERS TO RELEASE"))
	return out, err
}

// Await is slower than plane.Await, as its checks start programs, and the managers need the CPU.
func (n *Tenant) Await(check func() error) {
	n.T.Helper()
	var err error
	for deadline := time.Now().Add(2 * plane.Patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		if err = check(); err == nil {
			return
		}
	}
	require.NoError(n.T, err)
}

// AwaitInstances waits until that many Machines have a provider ID.
func (n *Tenant) AwaitInstances(want int) {
	n.T.Helper()
	n.Await(func() error {
		ids := n.Kubectl("get", "machines", "-o", "jsonpath={.items[*].spec.providerID}")
		if len(strings.Fields(ids)) != want {
			return fmt.Errorf("want %d instances, and have %q", want, ids)
		}
		return nil
	})
}

// answer is as much of why's JSON as the tests need.
type answer struct {
	Blockers []Blocker
}

// Blocker is one in that answer.
type Blocker struct {
	Kind, Name string
	Cause      struct {
		Reason, Message, Fix, Command string
		Details, Releasable           []string
		Remedies                      []struct{ Risk, Text, Command string }
	}
}

// AwaitCause waits until the Cluster has that many blockers, each of that kind and with that cause, and returns the first.
func (n *Tenant) AwaitCause(count int, kind, reason string, words ...string) Blocker {
	n.T.Helper()
	var got answer
	n.Await(func() error {
		out, err := n.Run("why", "cluster/prod", "-o", "json")
		got = answer{}
		if json.Unmarshal([]byte(out.Stdout), &got) != nil || len(got.Blockers) != count {
			return fmt.Errorf("want %d blockers: %w %s", count, err, out.Stdout)
		}
		for _, b := range got.Blockers {
			says := func(word string) bool { return strings.Contains(fmt.Sprint(b.Cause), word) }
			if b.Kind != kind || b.Cause.Reason != reason || len(slices.DeleteFunc(slices.Clone(words), says)) > 0 {
				return fmt.Errorf("%s/%s: %v", b.Kind, b.Name, b.Cause)
			}
		}
		return nil
	})
	return got.Blockers[0]
}

// DeleteCluster does not wait.
func (n *Tenant) DeleteCluster() { n.Kubectl("delete", "cluster", "prod", "--wait=false") }

// RequireNothingReleased runs release --blockers, which must leave everything to the controllers.
func (n *Tenant) RequireNothingReleased() {
	n.T.Helper()
	out, err := n.ReleaseBlockers()
	require.ErrorContains(n.T, err, "nothing that is left may be released")
	require.Empty(n.T, out.Stdout)
}

// DeleteAnyway deletes an object that is in use, by the command in its refusal.
func (n *Tenant) DeleteAnyway(target ...string) {
	n.T.Helper()
	_, err := n.Management.Kubectl(append([]string{"-n", n.Name, "delete", "--wait=false"}, target...)...)
	n.Paste(suite.CommandIn(n.T, err, "kubectl annotate"))
}

// CreateAgain applies the one object of that kind from the Cluster's manifest.
func (n *Tenant) CreateAgain(kind string) {
	n.T.Helper()
	for document := range strings.SplitSeq(n.Manifest("cluster.yaml"), "---\n") {
		if strings.Contains(document, "\nkind: "+kind+"\n") {
			n.KubectlOn(document, "apply", "-f", "-")
			return
		}
	}
	n.T.Fatal("the manifest has no", kind)
}

// CheckNoControllerRefused reads the audit log of all the tests, in which every manager has had its real role.
func CheckNoControllerRefused(guardPod *plane.Pod) error {
	records, err := guardPod.Audit()
	for _, r := range records {
		if r.Decision == policy.Denied && r.Rule != deletes.Rule && users.IsServiceAccount(r.User) && r.User != cases.Flux {
			err = errors.Join(err, fmt.Errorf("a controller was refused: %+v", r))
		}
	}
	return err
}

// BackOff makes the provider fail so often on the objects of a kind that it will not try again for over ten minutes.
func (n *Tenant) BackOff(kind string) {
	n.T.Helper()
	for range 20 {
		n.Kubectl("annotate", kind, "--all", "--overwrite", fmt.Sprint("nudge=", suite.Serial.Add(1)))
	}
}
