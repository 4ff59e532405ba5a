//go:build e2e

// Package aws runs the product beside the real AWS provider and the real kubeadm managers. The cloud is moto, and all of
// it runs in a network namespace that has only loopback.
package aws

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
	"github.com/topology-guard/topology-guard/test/plane"
)

var (
	ctx = context.Background()
	// The tests share these. One that stops a manager does not call t.Parallel.
	management *plane.Management
	capa       *plane.Provider
	amazon     *cloud
)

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
	if management, err = plane.NewManagement(); err != nil {
		return err
	}
	defer management.Stop()
	if amazon, err = startCloud(); err != nil {
		return err
	}
	defer amazon.relay.Close()
	if err := startManagers(); err != nil {
		return err
	}
	if err := management.StartGuard(); err != nil {
		return err
	}
	m.Run()
	return tenant.CheckNoControllerRefused(management.GuardPod)
}

func startManagers() error {
	awsDir, err := plane.ModuleDir("hack/capa", "sigs.k8s.io/cluster-api-provider-aws/v2")
	if err != nil {
		return err
	}
	capa = &plane.Provider{
		Prefix: "capa", Label: "infrastructure-aws", Contract: "cluster.x-k8s.io/v1beta1=v1beta2", Config: awsDir + "/config", Program: "capa",
		Env: []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=made-up", "AWS_SECRET_ACCESS_KEY=made-up", "AWS_MAX_ATTEMPTS=1"},
		Args: []string{
			"--feature-gates=EKS=false,MachinePool=false", "--leader-elect",
			fmt.Sprintf("--service-endpoints=%s:ec2=%s,elasticloadbalancing=%[2]s,tagging=%[2]s,sts=%[2]s,secretsmanager=%[2]s,ssm=%[2]s",
				region, amazon.relay.URL),
		},
	}
	management.Providers = append(management.Providers, capa)
	management.AddKubeadm()
	for _, provider := range append(management.Providers, management.Core) {
		provider.AsPod = true
	}
	return management.StartManagers()
}
