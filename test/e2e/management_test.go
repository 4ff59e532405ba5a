//go:build e2e

// Package e2e runs the guard beside Cluster API's real manager, webhooks and RBAC, and the real clusterctl.
package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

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
	manager *plane.Process
	// What it takes to start the manager again.
	env, args        []string
	health, webhooks string
}

const identity = `
apiVersion: v1
kind: Namespace
metadata: {name: capi-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: capi-system, name: capi-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: capi-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: manager-role}
subjects: [{kind: ServiceAccount, namespace: capi-system, name: capi-manager}]
---
apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Provider
metadata: {namespace: capi-system, name: cluster-api}
providerName: cluster-api
type: CoreProvider
version: v1.14.2
`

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
	if err := m.InstallCRDs(dir+"/core/config/crd/bases", dir+"/core/config/rbac/role.yaml"); err != nil {
		return err
	}
	if _, err := m.Kubectl("label", "crds", "--all", "clusterctl.cluster.x-k8s.io="); err != nil {
		return err
	}
	if err := m.InstallCRDs(dir + "/cmd/clusterctl/config/manifest"); err != nil {
		return err
	}
	if err := m.ApplyYAML(identity); err != nil {
		return err
	}
	if _, err := m.Spawn(nil, "kube-controller-manager", "--kubeconfig="+m.Kubeconfig,
		"--controllers=garbage-collector-controller,namespace-controller", "--secure-port=0", "--leader-elect=false"); err != nil {
		return err
	}
	if err := m.configureManager(dir); err != nil {
		return err
	}
	if err := m.startManager(); err != nil {
		return err
	}
	return m.startProvider()
}

func (m *management) configureManager(dir string) error {
	kubeconfig, err := m.ServiceAccountKubeconfig("capi-system", "capi-manager", m.Config)
	if err != nil {
		return err
	}
	pair, err := m.CA.Issue(time.Now().AddDate(0, 0, 1), "127.0.0.1")
	if err != nil {
		return err
	}
	certDir := filepath.Join(m.Dir, "capi")
	if err := plane.WriteFiles(certDir, map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key}); err != nil {
		return err
	}
	address := plane.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	m.health, m.env = plane.FreeAddress(), []string{"KUBECONFIG=" + kubeconfig}
	m.args = []string{
		"--feature-gates=ClusterTopology=true,MachineSetPreflightChecks=false", "--kube-api-qps=200", "--kube-api-burst=400",
		"--webhook-port=" + port, "--webhook-cert-dir=" + certDir, "--health-addr=" + m.health, "--diagnostics-address=0",
	}

	manifests, err := os.ReadFile(dir + "/core/config/webhook/manifests.yaml")
	m.webhooks = regexp.MustCompile(`(?s)service:.*?path: (\S+)`).ReplaceAllString(string(manifests),
		"url: https://"+address+"$1\n    caBundle: "+base64.StdEncoding.EncodeToString(m.CA.PEM))
	return err
}

func (m *management) startManager() (err error) {
	if m.manager, err = m.Spawn(m.env, "core", m.args...); err != nil {
		return err
	}
	if err := m.manager.AwaitOK(http.DefaultClient, "http://"+m.health+"/readyz"); err != nil {
		return err
	}
	return errors.Join(m.ApplyYAML(m.webhooks), m.AwaitWebhooks(), m.SetManager("capi", "cluster-api", 1))
}

func (m *management) stopManager() error {
	cmd := m.Command("kubectl", "delete", "-f", "-")
	cmd.Stdin = m.webhooks
	if _, err := cmd.Run(); err != nil {
		return err
	}
	m.manager.Kill()
	return errors.Join(m.AwaitWebhooks(), m.SetManager("capi", "cluster-api", 0))
}
