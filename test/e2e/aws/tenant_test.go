//go:build e2e

package aws

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// secret stands for every Secret's data, and all bootstrap content.
const secret = "never-to-be-saved"

// tenant is a namespace with the Cluster prod, its own identity, and its own account in the cloud.
type tenant struct {
	t       *testing.T
	name    string
	account *account
	values  map[string]string
}

// newTenant creates the namespace and the credentials.
func newTenant(t *testing.T, name string) *tenant {
	a, err := amazon.newAccount()
	require.NoError(t, err)
	image, err := amazon.image(a)
	require.NoError(t, err)
	n := &tenant{t, name, a, map[string]string{"NAME": name, "KEY": a.key, "SECRET": secret, "IMAGE": image}}
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := n.run("why", "cluster/prod")
			t.Log(out.Stdout, out.Stderr)
			lines := slices.DeleteFunc(strings.Split(capa.Stderr(), "\n"), func(line string) bool { return !strings.Contains(line, name+"/") })
			t.Logf("the provider's last lines:\n%s", strings.Join(lines[max(0, len(lines)-8):], "\n"))
		}
	})
	n.kubectl("create", "namespace", name)
	n.apply("credentials.yaml")
	return n
}

// running returns a tenant whose Cluster has a VPC and two instances.
func running(t *testing.T, name string) *tenant {
	n := newTenant(t, name)
	n.apply("cluster.yaml")
	n.awaitInstances(2)
	return n
}

func (n *tenant) manifest(file string) string {
	n.t.Helper()
	text, err := os.ReadFile("testdata/" + file)
	require.NoError(n.t, err)
	return os.Expand(string(text), func(key string) string { return n.values[key] })
}

func (n *tenant) apply(file string) {
	n.t.Helper()
	n.kubectlOn(n.manifest(file), "apply", "-f", "-")
}

func (n *tenant) kubectlOn(stdin string, args ...string) {
	n.t.Helper()
	cmd := management.Command("kubectl", args...)
	cmd.Stdin = stdin
	_, err := cmd.Run()
	require.NoError(n.t, err)
}

func (n *tenant) kubectl(args ...string) string {
	n.t.Helper()
	out, err := management.Kubectl(append([]string{"-n", n.name}, args...)...)
	require.NoError(n.t, err)
	return out.Stdout
}

// run runs a command of the real binary in the tenant's namespace.
func (n *tenant) run(args ...string) (plane.Output, error) {
	return suite.CLI(n.t, management, append(args, "-n", n.name)...).Run()
}

func (n *tenant) paste(command string) plane.Output {
	n.t.Helper()
	require.NotEmpty(n.t, command)
	out, err := management.Paste(command)
	require.NoError(n.t, err)
	return out
}

func (n *tenant) releaseBlockers() (plane.Output, error) {
	out, err := n.run("release", "cluster/prod", "--blockers", "--yes", "--reason=test", "--settle=5s")
	n.t.Log(out.Stderr, out.Stdout)
	return out, err
}

func (n *tenant) inCloud() []string {
	n.t.Helper()
	resources, err := amazon.resources(n.account)
	require.NoError(n.t, err)
	return resources
}

// await is slower than plane.Await, as its checks start programs, and the managers need the CPU.
func (n *tenant) await(check func() error) {
	n.t.Helper()
	var err error
	for deadline := time.Now().Add(2 * plane.Patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		if err = check(); err == nil {
			return
		}
	}
	require.NoError(n.t, err)
}

func (n *tenant) awaitInstances(want int) {
	n.t.Helper()
	n.await(func() error {
		ids := n.kubectl("get", "machines", "-o", "jsonpath={.items[*].spec.providerID}")
		if len(strings.Fields(ids)) != want {
			return fmt.Errorf("want %d instances, and have %q", want, ids)
		}
		return nil
	})
}

// nudge has the provider look at its objects again. By itself it waits a minute for an instance, and backs off after errors.
func (n *tenant) nudge() {
	_, _ = management.Kubectl("annotate", "awsmachines,awsclusters", "--all", "-n", n.name, "--overwrite", fmt.Sprint("nudge=", suite.Serial.Add(1)))
}

// requireEmpty waits until the Cluster has gone, and requires that it has left nothing in the cloud.
func (n *tenant) requireEmpty() {
	n.t.Helper()
	n.await(func() error {
		n.nudge()
		if left := n.kubectl("get", "clusters,machines,awsclusters,awsmachines", "-o", "name"); left != "" {
			return fmt.Errorf("still there: %s", left)
		}
		return nil
	})
	require.Empty(n.t, n.inCloud())
}

// answer is as much of why's JSON as the tests need.
type answer struct {
	Blockers []blocker
}

type blocker struct {
	Kind, Name string
	Cause      struct {
		Reason, Message, Fix, Command string
		Details, Releasable           []string
		Remedies                      []struct{ Risk, Text, Command string }
	}
}

// awaitCause waits until the Cluster has that many blockers, each of that kind and with that cause, and returns the first.
func (n *tenant) awaitCause(count int, kind, reason string, words ...string) blocker {
	n.t.Helper()
	var got answer
	n.await(func() error {
		out, err := n.run("why", "cluster/prod", "-o", "json")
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

// record saves a snapshot, which must give the answer that the cluster gives, and hold no secret.
func (n *tenant) record(name string) {
	n.t.Helper()
	saved := suite.Record(n.t, suite.CLI(n.t, management, "why", "cluster/prod", "-n", n.name), name)
	for _, hidden := range []string{secret, "bmV2ZXItdG8tYmUtc2F2Z", n.account.key, "PRIVATE KEY"} { // The second is the first in base64.
		require.NotContains(n.t, saved, hidden)
	}
}
