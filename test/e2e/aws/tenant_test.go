//go:build e2e

package aws

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
	"github.com/topology-guard/topology-guard/test/suite"
)

// customer is a tenant with its own identity, and its own account in the cloud.
type customer struct {
	*tenant.Tenant
	account *account
}

// newTenant creates the namespace and the credentials.
func newTenant(t *testing.T, name string) *customer {
	a, err := amazon.newAccount()
	require.NoError(t, err)
	n := &customer{tenant.New(t, management.Plane, capa, name), a}
	n.Values["KEY"] = a.key
	n.Values["IMAGE"], err = amazon.image(a)
	require.NoError(t, err)
	n.Apply("credentials.yaml")
	return n
}

// running returns a tenant whose Cluster has a VPC and two instances.
func running(t *testing.T, name string) *customer {
	n := newTenant(t, name)
	n.Apply("cluster.yaml")
	n.AwaitInstances(2)
	return n
}

func (n *customer) inCloud() []string {
	n.T.Helper()
	resources, err := amazon.resources(n.account)
	require.NoError(n.T, err)
	return resources
}

// nudge has the provider look at its objects again. By itself it waits a minute for an instance, and backs off after errors.
func (n *customer) nudge() {
	_, _ = management.Kubectl("annotate", "awsmachines,awsclusters", "--all", "-n", n.Name, "--overwrite", fmt.Sprint("nudge=", suite.Serial.Add(1)))
}

// requireEmpty waits until the Cluster has gone, and requires that it has left nothing in the cloud.
func (n *customer) requireEmpty() {
	n.T.Helper()
	n.Await(func() error {
		n.nudge()
		if left := n.Kubectl("get", "clusters,machines,awsclusters,awsmachines", "-o", "name"); left != "" {
			return fmt.Errorf("still there: %s", left)
		}
		return nil
	})
	require.Empty(n.T, n.inCloud())
}
