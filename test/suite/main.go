// Package suite is what the integration tests share. They run the real chart and the real binary on a real API server.
//
// The tests of one package share a control plane. Each installs its own release, which a namespaceSelector confines to
// its own namespace, so they can run side by side. Those that need the cluster to themselves do not call t.Parallel.
package suite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
)

// Shared is the package's control plane.
var Shared *plane.Plane

// Everyone may edit. The permissions to release and to hand over are granted by each test.
const rbac = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: editor}
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [machinesets, machinedeployments], verbs: [get, list, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: editor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: editor}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mover}
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podset-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podset-controller}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: podset-controller}]
`

// grantAccounts gives the accounts of test/cases their permissions.
func grantAccounts() (failures error) {
	rules := map[string]string{
		cases.Provider: `{apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: ["*"]}`,
		cases.Argo:     `{apiGroups: ["*"], resources: ["*"], verbs: [get, patch, delete]}`,
		cases.Job:      `{apiGroups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get, update, patch, delete]}`,
		cases.Reader:   `{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}`,
	}
	for _, admin := range cases.Admins {
		rules[admin] = `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`
	}
	for user, rule := range rules {
		failures = errors.Join(failures, Shared.Grant(user, rule))
	}
	return failures
}

// Main runs a package's tests against a plane of their own, after any further set-up.
func Main(m *testing.M, setUp ...func() error) {
	settle := func() error {
		admin := Shared.WithWatch
		paced = func(c client.WithWatch) client.WithWatch { return settled{WithWatch: c, admin: admin} }
		Shared.WithWatch = paced(admin)
		return nil
	}
	MainAtFullSpeed(m, append(setUp, settle)...)
}

// paced wraps each client that the tests write with.
var paced = func(c client.WithWatch) client.WithWatch { return c }

// MainAtFullSpeed is Main for the tests that time or race their writes, which then do not wait for the API server's cache.
func MainAtFullSpeed(m *testing.M, setUp ...func() error) {
	if err := run(m, setUp); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M, setUp []func() error) (err error) {
	if _, err := plane.Binary(); err != nil {
		return err
	}
	if Shared, err = plane.Start(); err != nil {
		return err
	}
	defer Shared.Stop()
	example := filepath.Join(plane.Root(), "examples/podset")
	if err := errors.Join(
		Shared.ApplyYAML(rbac),
		grantAccounts(),
		Shared.InstallCRDs(example+"/crd.yaml", example+"/rbac.yaml"),
		Shared.InstallCertManagerCRDs(),
		Shared.InstallClusterAPI("clusters", "machinedeployments", "machinesets"),
	); err != nil {
		return err
	}
	for _, step := range setUp {
		if err := step(); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}
