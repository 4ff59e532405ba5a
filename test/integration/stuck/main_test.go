// Package stuck tests why, scan, release and cleanup on objects that no controller moves. test/e2e has them with the real ones.
package stuck

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) {
	suite.Main(m, func() error {
		p, servers := suite.Shared, plane.ProviderCRD("infrastructure-acme", "infrastructure.cluster.x-k8s.io", "AcmeServer")
		return errors.Join(p.ApplyYAML(strangersCRD+servers), p.InstallAcme(), p.AnswerRetries(),
			p.SetManager("capi", "cluster-api", 1), p.SetManager("acme", "infrastructure-acme", 1))
	})
}

// strangersCRD is neither Cluster API's nor a provider's.
const strangersCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodeclasses.autoscaler.test}
spec:
  group: autoscaler.test
  scope: Namespaced
  names: {kind: NodeClass, plural: nodeclasses}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

const (
	cluster = "finalizer=cluster.cluster.x-k8s.io "
	machine = "finalizer=machine.cluster.x-k8s.io "
	vm      = "finalizer=acme.test/vm "
	going   = "terminating "
)

// bare returns a namespace, and no installation.
func bare(t *testing.T) *suite.Guard { return suite.Prepare(t, suite.Shared) }

// healthy returns a namespace with a live Cluster, its provider's cluster and its Secret.
func healthy(t *testing.T) *suite.Guard {
	g := bare(t)
	g.Add("Cluster", "prod", cluster)
	g.Add("AcmeCluster", "prod", "owner=Cluster/prod")
	require.NoError(t, suite.Shared.Create(ctx, plane.Object("{apiVersion: v1, kind: Secret, metadata: {name: prod-credentials, namespace: "+g.Name+"}}")))
	return g
}

// run leaves the installations of other tests alone.
func run(t *testing.T, g *suite.Guard, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	out, err := suite.CLI(t, suite.Shared, append(args, "-n", g.Name, "--config", suite.WriteFile(t, "{}"))...).Run()
	return out.Stdout, out.Stderr, err
}

func ask(t *testing.T, g *suite.Guard, args ...string) (report why.Report) {
	t.Helper()
	out, _, err := run(t, g, append([]string{"why", "-o", "json"}, args...)...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	return report
}

func paste(t *testing.T, command string) {
	t.Helper()
	require.NotEmpty(t, command)
	_, err := suite.Shared.Paste(command)
	require.NoError(t, err)
}

// answer has the proxy give that status to each request whose path ends so.
func answer(proxy *plane.Proxy, suffix string, status int) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, suffix) {
			w.WriteHeader(status)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
}
