//go:build e2e

package tenant

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// Helm returns a way to run that program on a chart of the manifest. The arguments of an install are "install" alone.
func (n *Tenant) Helm(program, manifest string) func(verb string) error {
	chart := n.T.TempDir()
	require.NoError(n.T, plane.WriteFiles(chart, map[string][]byte{"Chart.yaml": []byte("{apiVersion: v2, name: prod, version: 1.0.0}")}))
	require.NoError(n.T, plane.WriteFiles(filepath.Join(chart, "templates"), map[string][]byte{"all.yaml": []byte(manifest)}))
	return func(verb string) error {
		args := []string{verb, "prod", "-n", n.Name}
		if verb == "install" {
			args = append(args, chart, "--take-ownership")
		}
		_, err := n.Management.Command(program, args...).Run()
		return err
	}
}

// TryToDeleteProtected protects the running Cluster, and deletes it in each way that accidents do. The manifest has all of it,
// and the CRD is that of its provider's machines. It ends by asking for a third machine.
func (n *Tenant) TryToDeleteProtected(manifest, crd string) {
	n.T.Helper()
	machines := n.Kubectl("get", "machines", "-o", "name")
	n.Kubectl("label", "cluster/prod", "topology-guard.io/protect=true")
	remove := n.Management.Command("kubectl", "delete", "-f", "-", "--wait=false")
	remove.Stdin = manifest
	_, err := remove.Run()
	require.ErrorContains(n.T, err, "is protected")
	n.KubectlOn(manifest, "apply", "-f", "-")

	helm := n.Helm(suite.Helms(n.T)["Helm 3"], manifest)
	require.NoError(n.T, helm("install"))
	require.Error(n.T, helm("uninstall"))
	for _, object := range []string{"namespace/" + n.Name, "crd/clusters.cluster.x-k8s.io", "crd/machines.cluster.x-k8s.io", "crd/" + crd} {
		_, err = n.Management.Kubectl("delete", object, "--wait=false")
		require.ErrorContains(n.T, err, "topology-guard.io\" denied", object)
	}

	n.Kubectl("create", "configmap", "owner")
	uid := n.Kubectl("get", "configmap/owner", "-o", "jsonpath={.metadata.uid}")
	n.Kubectl("patch", "cluster/prod", "--type=merge", "-p", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"`+uid+`"}]}}`)
	n.Kubectl("delete", "configmap/owner")
	n.Await(func() error {
		if !strings.Contains(n.Kubectl("get", "events", "--field-selector=reason=DeletionRefused"), "garbage-collector") {
			return errors.New("the garbage collector has not been refused")
		}
		return nil
	})

	require.Equal(n.T, machines, n.Kubectl("get", "machines", "-o", "name"))
	require.Empty(n.T, n.Kubectl("get", "machines", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}"))
	n.KubectlOn(strings.Replace(manifest, "replicas: 2", "replicas: 3", 1), "apply", "-f", "-")
}

// Unprotect takes the label off, and deletes the Cluster, unless the garbage collector is quicker.
func (n *Tenant) Unprotect() {
	n.Kubectl("label", "cluster/prod", "topology-guard.io/protect-")
	n.Kubectl("delete", "cluster/prod", "--wait=false", "--ignore-not-found")
}
