//go:build e2e

// Package e2e runs the guard beside Cluster API's real manager, webhooks and RBAC, and the real clusterctl.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/topology-guard/topology-guard/test/plane"
)

var (
	ctx = context.Background()
	// The tests share these. One that stops a manager, changes a CRD or has no installation does not call t.Parallel.
	source, target *management
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	if _, err := plane.Binary(); err != nil {
		return err
	}
	for _, cluster := range []**management{&source, &target} {
		p, err := plane.Start()
		if err != nil {
			return err
		}
		defer p.Stop()
		*cluster = &management{Plane: p}
		if err := (*cluster).start(); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}

// management is a control plane with Cluster API and a garbage collector.
type management struct {
	*plane.Plane
	manager *plane.Provider
}

func (m *management) start() error {
	dir, err := plane.ClusterAPIDir()
	if err != nil {
		return err
	}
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
	m.manager = plane.ClusterAPI(dir)
	if err := m.InstallProvider(m.manager); err != nil {
		return err
	}
	if err := errors.Join(m.EnableMove(dir), m.StartGarbageCollector(), m.manager.Start()); err != nil {
		return err
	}
	return m.startProvider()
}
