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

// management is a control plane with Cluster API, the provider and the guard.
type management struct {
	*plane.Plane
	capv     *plane.Provider
	guard    *plane.Release
	guardPod *plane.Pod
}

// The tests share source. target is where a Cluster is moved to.
var source, target management

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if err := plane.Isolate(); err != nil {
		return err
	}
	for _, cluster := range []*management{&source, &target} {
		if cluster.Plane, err = plane.Start(); err != nil {
			return err
		}
		defer cluster.Stop()
		if err := errors.Join(cluster.startManagers(), cluster.startGuard()); err != nil {
			return err
		}
	}
	m.Run()
	return errors.Join(tenant.CheckNoControllerRefused(source.guardPod), tenant.CheckNoControllerRefused(target.guardPod))
}

func (m *management) startManagers() error {
	dir, err := plane.ClusterAPIDir()
	if err != nil {
		return err
	}
	vsphereDir, err := plane.ModuleDir("hack/capv", "sigs.k8s.io/cluster-api-provider-vsphere")
	if err != nil {
		return err
	}
	if err := plane.WriteFiles(m.Dir, map[string][]byte{"vsphere.yaml": []byte("{username: made-up, password: made-up}")}); err != nil {
		return err
	}
	m.capv = &plane.Provider{
		Prefix: "capv", Label: "infrastructure-vsphere", Contract: "cluster.x-k8s.io/v1beta2=v1beta2", Program: "capv", AsPod: true,
		Config: vsphereDir + "/config", CRDs: "default/crd/bases", Webhooks: "govmomi/webhook",
		Args: []string{"--credentials-file=" + filepath.Join(m.Dir, "vsphere.yaml"), "--v=4"},
	}
	providers := []*plane.Provider{plane.ClusterAPI(dir), m.capv}
	if m == &source { // No Cluster that has a control plane is moved.
		providers = append(providers, plane.Kubeadm(dir)...)
	}
	for _, provider := range providers {
		err = errors.Join(err, m.InstallProvider(provider))
	}
	if err := errors.Join(err, m.EnableMove(dir), m.StartGarbageCollector()); err != nil {
		return err
	}
	for _, provider := range providers {
		err = errors.Join(err, provider.Start())
	}
	return err
}

func (m *management) startGuard() (err error) {
	if m.guard, err = m.Install("topology-guard"); err != nil {
		return err
	}
	m.guardPod, err = m.guard.StartPod()
	return err
}
