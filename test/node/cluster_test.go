//go:build node

// Package node tests the Dockerfile's image and the chart on a real kubelet, with kube-proxy and cert-manager. The node
// is an emulated machine, since a kubelet rewrites its host's cgroups and kernel settings. make e2e-node runs the test
// in a network namespace of its own.
package node

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// The addresses are from the ranges for documentation. The files in guest have them too.
const (
	host     = "192.0.2.1"
	node     = "192.0.2.2"
	services = "198.51.100.0/24"
	pods     = "203.0.113.0/24"
	registry = host + ":5000"
	image    = registry + "/topology-guard"
)

var (
	ctx   = context.Background()
	files = filepath.Join(plane.Root(), ".tools/node")
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := plane.Command{Program: program, Args: args, Slow: true}.Run()
	require.NoError(t, err)
	return strings.TrimSpace(out.Stdout)
}

// spawn starts a program, and shows the end of its output if the test fails.
func spawn(t *testing.T, p *plane.Plane, program string, args ...string) *plane.Process {
	t.Helper()
	process, err := p.Spawn(nil, program, args...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if log := string(process.Stdout()) + process.Stderr(); t.Failed() {
			t.Logf("the end of what %s printed:\n%s", filepath.Base(program), log[max(0, len(log)-4000):])
		}
	})
	return process
}

// startCluster returns a cluster with one ready node, cert-manager, Cluster API's CRDs, and the image in its registry.
func startCluster(t *testing.T) *plane.Plane {
	makeNetwork(t)
	p, err := plane.StartOn(plane.Network{Host: host, Services: services})
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	pushImages(t, p)

	apiserver, err := exec.LookPath("kube-apiserver")
	require.NoError(t, err)
	apiserver, err = filepath.EvalSymlinks(apiserver)
	require.NoError(t, err)
	kubernetes := filepath.Dir(apiserver)
	require.FileExists(t, kubernetes+"/kubelet", "it comes with kube-apiserver only when micromamba fetched that")
	machine := boot(t, p, kubernetes)

	require.NoError(t, plane.WriteFiles(p.Dir, map[string][]byte{"ca.crt": p.CA.PEM}))
	common := []string{"--kubeconfig=" + p.Kubeconfig, "--secure-port=0", "--leader-elect=false"}
	spawn(t, p, kubernetes+"/kube-controller-manager", append(common, "--root-ca-file="+p.Dir+"/ca.crt")...)
	spawn(t, p, kubernetes+"/kube-scheduler", common...)
	require.NoError(t, p.InstallCertManagerCRDs())
	suite.StartCertManager(t, p)
	require.NoError(t, p.InstallClusterAPI("clusters", "machinedeployments", "machinesets"))
	require.NoError(t, p.CreateManagerAccount())

	require.NoError(t, machine.AwaitOK(http.DefaultClient, "http://"+node+":10256/healthz"), "kube-proxy")
	suite.Await(t, func() error {
		_, err := p.Kubectl("wait", "node/node", "--for=condition=Ready", "--timeout=100s")
		return err
	})
	return p
}

// networkMade is set only on success, so that each test outside a namespace of its own is refused.
var networkMade bool

// makeNetwork joins this namespace to the node, and to nothing else.
func makeNetwork(t *testing.T) {
	if networkMade {
		return
	}
	require.NoError(t, plane.Isolate())
	for _, command := range []string{
		"tuntap add tap0 mode tap", "address add " + host + "/24 dev tap0", "link set tap0 up",
		"route add " + services + " via " + node, "route add " + pods + " via " + node,
	} {
		run(t, "ip", strings.Fields(command)...)
	}
	networkMade = true
}

func boot(t *testing.T, p *plane.Plane, kubernetes string) *plane.Process {
	config := t.TempDir()
	require.NoError(t, os.CopyFS(config, os.DirFS("guest")))
	run(t, "cp", p.Kubeconfig, config+"/kubeconfig")
	args := []string{
		"-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "3072", "-nographic", "-no-reboot",
		"-kernel", files + "/vmlinuz", "-initrd", files + "/initramfs", "-append", "console=ttyS0 quiet panic=-1 mitigations=off",
		"-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=net,romfile=",
	}
	for tag, path := range map[string]string{"usr": "/usr", "files": files + "/files", "kubernetes": kubernetes, "config": config} {
		args = append(args, "-virtfs", "local,security_model=none,readonly=on,multidevs=remap,mount_tag="+tag+",path="+path)
	}
	return spawn(t, p, "qemu-system-x86_64", args...)
}
