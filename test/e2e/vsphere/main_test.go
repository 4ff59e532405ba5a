//go:build e2e

// Package vsphere runs the product beside the real vSphere provider and kubeadm managers. vCenter is govmomi's simulator, and all of it runs in
// a network namespace that has only loopback.
package vsphere

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
	"github.com/topology-guard/topology-guard/test/plane"
)

// The tests share source. target is where a Cluster is moved to.
var source, target *plane.Management

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	if err := plane.Isolate(); err != nil {
		return err
	}
	for _, cluster := range []**plane.Management{&source, &target} {
		management, err := plane.NewManagement()
		if err != nil {
			return err
		}
		defer management.Stop()
		*cluster = management
		if err := start(management); err != nil {
			return err
		}
	}
	m.Run()
	return errors.Join(tenant.CheckNoControllerRefused(source.GuardPod), tenant.CheckNoControllerRefused(target.GuardPod))
}

// start makes the vSphere provider the first of the Providers.
func start(m *plane.Management) error {
	vsphereDir, err := plane.ModuleDir("hack/capv", "sigs.k8s.io/cluster-api-provider-vsphere")
	if err != nil {
		return err
	}
	if err := plane.WriteFiles(m.Dir, map[string][]byte{"vsphere.yaml": []byte("{username: made-up, password: made-up}")}); err != nil {
		return err
	}
	capv := &plane.Provider{
		Prefix: "capv", Label: "infrastructure-vsphere", Contract: "cluster.x-k8s.io/v1beta2=v1beta2", Program: "capv", AsPod: true,
		Config: vsphereDir + "/config", CRDs: "default/crd/bases", Webhooks: "govmomi/webhook",
		Args: []string{"--credentials-file=" + filepath.Join(m.Dir, "vsphere.yaml"), "--v=4"},
	}
	m.Providers = append(m.Providers, capv)
	m.AddKubeadm()
	return errors.Join(m.StartManagers(), m.StartGuard())
}
