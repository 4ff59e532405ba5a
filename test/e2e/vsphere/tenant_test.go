//go:build e2e

package vsphere

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// customer is a tenant with its own vCenter.
type customer struct {
	*tenant.Tenant
	vCenter *vCenter
	// login is the manifest of its credentials.
	login string
}

// The two ways to log in.
const ownSecret, identity = "own-secret.yaml", "identity.yaml"

func newTenant(t *testing.T, name, login string) *customer {
	n := &customer{tenant.New(t, source.Plane, source.Providers[0], name), startVCenter(t), login}
	n.Values["SERVER"] = n.vCenter.relay.Listener.Addr().String()
	n.Values["LOGIN"] = "{kind: Secret, name: login}"
	if login == identity {
		n.Values["LOGIN"] = "{kind: VSphereClusterIdentity, name: " + name + "}"
	}
	n.Apply(login)
	return n
}

// running returns a tenant whose Cluster has two VMs.
func running(t *testing.T, name, login string) *customer { return newTenant(t, name, login).start() }

func (n *customer) start() *customer {
	n.Apply("cluster.yaml")
	n.awaitVMs(2)
	return n
}

func (n *customer) everything() string {
	return n.Manifest(n.login) + "---\n" + n.Manifest("cluster.yaml")
}

func (n *customer) awaitVMs(want int) {
	n.Await(func() error { // The provider looks for a VM's address only now and then.
		if len(strings.Fields(n.Kubectl("get", "vspheremachines", "-o", "jsonpath={.items[*].spec.providerID}"))) < want {
			n.nudge()
			return errors.New("the VMs have no provider IDs")
		}
		return nil
	})
	n.AwaitInstances(want)
	require.Len(n.T, n.vCenter.vms(), want)
}

// nudge has the provider look at its objects again, as it backs off after errors.
func (n *customer) nudge() {
	_, _ = n.Management.Kubectl("annotate", "vspherevms,vspheremachines,vsphereclusters", "--all", "-n", n.Name, "--overwrite",
		fmt.Sprint("nudge=", suite.Serial.Add(1)))
}

func (n *customer) objects() string {
	return n.Kubectl("get", "clusters,machines,vsphereclusters,vspheremachines,vspherevms", "-o", "name")
}

// requireEmpty waits until the Cluster has gone, and requires that it has left no VM.
func (n *customer) requireEmpty() {
	n.T.Helper()
	n.Await(func() error {
		if left := n.objects(); left != "" {
			n.nudge()
			return fmt.Errorf("still there: %s", left)
		}
		return nil
	})
	require.Empty(n.T, n.vCenter.vms())
}

// requireAllListed requires that the Cluster has gone, and that the output and the audit log name both VMs that it left.
func (n *customer) requireAllListed(out plane.Output, err error) {
	n.T.Helper()
	require.NoError(n.T, err)
	require.Empty(n.T, n.objects())
	logged, err := suite.CLI(n.T, source.Plane, "audit", "-n", n.Name, suite.WriteFile(n.T, string(source.GuardPod.Stdout()))).Run()
	require.NoError(n.T, err)
	left := n.vCenter.vms()
	require.Len(n.T, left, 2)
	for _, uuid := range left {
		require.Contains(n.T, out.Stdout, "vsphere://"+uuid+"  (VM, in "+n.Values["SERVER"]+")")
		require.Contains(n.T, logged.Stdout, uuid)
	}
	require.Contains(n.T, out.Stdout, "govc find")
}
