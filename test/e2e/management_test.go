//go:build e2e

// Package e2e runs the guard beside Cluster API's real manager, webhooks and RBAC, and the real clusterctl.
package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/topology-guard/topology-guard/test/plane"
)

var (
	ctx = context.Background()
	// The tests share these. One that stops a manager, changes a CRD or has no installation does not call t.Parallel.
	source, target *plane.Management
	// workload stands for every workload cluster. With its Nodes in a management cluster, each Cluster would host itself.
	workload *plane.Plane
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if _, err := plane.Binary(); err != nil {
		return err
	}
	if workload, err = plane.Start(); err != nil {
		return err
	}
	defer workload.Stop()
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
	return nil
}

// start starts Cluster API, with a stand-in for its providers.
func start(m *plane.Management) error {
	var crds string
	for _, provider := range [][2]string{
		{"infrastructure", "TestCluster"}, {"infrastructure", "TestMachine"}, {"controlplane", "TestControlPlane"}, {"bootstrap", "TestConfig"},
	} {
		for _, kind := range []string{provider[1], provider[1] + "Template"} {
			crds += plane.ProviderCRD("infrastructure-acme", provider[0]+".cluster.x-k8s.io", kind)
		}
	}
	if err := m.ApplyYAML(crds); err != nil {
		return err
	}
	if err := m.StartManagers(); err != nil {
		return err
	}
	return startProvider(m)
}
