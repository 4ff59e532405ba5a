//go:build bench

package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// cost runs a command, and returns its output, its time, its CPU time and its peak memory. The peak is sampled, as the
// one in a child's rusage starts from its parent's.
func cost(b *testing.B, spec plane.Command) (out string, took, cpu time.Duration, peakMiB float64) {
	var stdout strings.Builder
	cmd := exec.Command(spec.Program, spec.Args...)
	cmd.Env, cmd.Stdout = append(os.Environ(), spec.Env...), &stdout
	start, done := time.Now(), make(chan error, 1)
	require.NoError(b, cmd.Start())
	go func() { done <- cmd.Wait() }()
	for highWater := regexp.MustCompile(`VmHWM:\s*(\d+)`); ; {
		select {
		case err := <-done:
			require.NoError(b, err)
			require.Positive(b, peakMiB)
			return stdout.String(), time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peakMiB
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // It may just have ended.
			if match := highWater.FindSubmatch(status); match != nil {
				kib, _ := strconv.ParseFloat(string(match[1]), 64)
				peakMiB = kib / 1024
			}
		}
	}
}

// Each namespace has a Cluster and three Machines, each with its provider's, and a MachineDeployment with a MachineSet.
// In one of ten, the machines are stuck.
func BenchmarkWhyAndScan(b *testing.B) {
	p := suite.OwnPlane(b)
	require.NoError(b, errors.Join(p.InstallClusterAPI("clusters", "machinedeployments", "machinesets"), p.InstallAcme(), p.SetManager("acme", "infrastructure-acme", 1)))
	padding := " annotation=padding=" + strings.Repeat("x", 6000) // Up to the size of a real one.
	fill := func(i int) error {
		namespace, stuck := fmt.Sprint("ns-", i), map[bool]string{true: " terminating"}[i%10 == 0]
		err := p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		add := func(kind, name, words string) {
			_, failure := p.AddPart(namespace, kind, name, words+padding)
			err = errors.Join(err, failure)
		}
		add("Cluster", "prod", "finalizer=cluster.cluster.x-k8s.io"+stuck)
		err = errors.Join(err, p.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "prod-credentials"}}))
		add("AcmeCluster", "prod", "owner=Cluster/prod finalizer=acme.test/network")
		add("MachineDeployment", "md", "owner=Cluster/prod finalizer="+plane.MachineDeploymentFinalizer)
		add("MachineSet", "new", "owner=MachineDeployment/md finalizer="+suite.Finalizer)
		for _, name := range []string{"a", "b", "c"} {
			add("Machine", name, "owner=MachineSet/new finalizer=machine.cluster.x-k8s.io"+stuck)
			add("AcmeMachine", name, "finalizer=acme.test/vm owner=Machine/"+name+stuck)
		}
		return err
	}
	var cpus []float64
	have := 0
	for _, namespaces := range []int{200, 2000} {
		suite.InParallel(b, namespaces-have, func(i int) error { return fill(have + i) })
		have = namespaces
		out, took, cpu, peak := cost(b, suite.CLI(b, p, "scan", "-A", "--stuck-after=0s"))
		require.Equal(b, 3*namespaces/10, strings.Count(out, " stuck "))
		cpus = append(cpus, cpu.Seconds())
		rows, glance, _, _ := cost(b, suite.CLI(b, p, "status", "-A"))
		require.Equal(b, namespaces, strings.Count(rows, " unprotected "))
		suite.Target(b, glance.Seconds(), fmt.Sprint("status-s-at-", namespaces), 5)
		suite.Figure(b, took.Seconds(), fmt.Sprint("scan-s-at-", 10*namespaces))
		suite.Target(b, peak, fmt.Sprint("scan-MiB-at-", 10*namespaces), 150)
	}
	suite.Target(b, cpus[1]/cpus[0], "scan-x-CPU", 11)
	log := longLog("ns-1000")
	require.NoError(b, errors.Join(p.ServeLog("acme", plane.ManagerPod("acme"), func() string { return log }), p.SetLease("acme", time.Now())))
	out, took, _, _ := cost(b, suite.CLI(b, p, "why", "cluster/prod", "-n", "ns-1000"))
	require.Regexp(b, "(?s)waits for 3 objects.*the disk is locked", out)
	suite.Target(b, took.Seconds(), "why-s", 2)
}

// longLog returns 100 MB about 2,000 namespaces. The one error about this one is 45,000 lines back.
func longLog(namespace string) string {
	line := func(severity, namespace, err string) string {
		return fmt.Sprintf(`%s%s       1 controller.go:353] "Reconciler error" err=%q controller="acmemachine" `+
			`controllerGroup="infrastructure.cluster.x-k8s.io" controllerKind="AcmeMachine" AcmeMachine="%s/a" namespace=%[4]q name="a" `+
			`reconcileID="35692d6e-bb96-42ed-9aa3-f58a555002f1"`+"\n", severity, time.Now().Format(plane.KlogTime), err, namespace)
	}
	var block strings.Builder
	for i := range 1000 {
		block.WriteString(line("E", fmt.Sprint("ns-", i), "the request was throttled"))
	}
	return strings.Repeat(block.String(), 100e6/block.Len()) + line("E", namespace, "the disk is locked") + strings.Repeat(block.String(), 45)
}

// The other lines are the service's own, with the prefix that the container runtime gives all.
func BenchmarkAuditOf1GB(b *testing.B) {
	const prefix = "2026-01-02T03:04:05.123456789Z "
	record, err := os.ReadFile(filepath.Join(plane.Root(), "pkg/audit/testdata/record.log"))
	require.NoError(b, err)
	other := prefix + `stderr F {"level":"info","ts":"2026-01-02T03:04:05.123456789Z","logger":"companion","msg":"Confirmed a delete","object":"prod/workers-x7k2p"}` + "\n"
	block := strings.Repeat(prefix+"stdout F "+string(record)+strings.Repeat(other, 9), 1000)
	file, err := os.Create(filepath.Join(b.TempDir(), "log"))
	require.NoError(b, err)
	blocks := 1e9/len(block) + 1
	for range blocks {
		_, err := file.WriteString(block)
		require.NoError(b, err)
	}
	require.NoError(b, file.Close())
	out, _, cpu, peak := cost(b, suite.CLI(b, suite.Shared, "audit", "--dry-runs", file.Name()))
	require.Contains(b, out, fmt.Sprint("\n", 1000*blocks, " "))
	suite.Figure(b, float64(1000*blocks), "records")
	suite.Target(b, cpu.Seconds(), "CPU-s", 10)
	suite.Target(b, peak, "MiB", 50)
}

func BenchmarkGivingUpOn500Blockers(b *testing.B) {
	p := suite.OwnPlane(b)
	require.NoError(b, errors.Join(p.InstallClusterAPI("clusters"), p.InstallAcme(), p.AnswerRetries(), p.SetManager("acme", "infrastructure-acme", 1)))
	for _, kind := range []string{"Cluster", "AcmeCluster"} {
		_, err := p.AddPart("default", kind, "prod", "")
		require.NoError(b, err)
	}
	suite.InParallel(b, 500, func(i int) error {
		_, err := p.AddPart("default", "AcmeMachine", fmt.Sprint("m", i), "terminating finalizer=acme.test/vm", plane.NoCredentials)
		return err
	})
	const settle = 30 * time.Second
	took := suite.Timed(func() {
		out, err := suite.CLI(b, p, "release", "cluster/prod", "-n", "default", "--blockers", "--yes", "--reason=test", "--settle="+settle.String()).Run()
		require.NoError(b, err)
		require.Equal(b, 500, strings.Count(out.Stdout, "(machine)"))
	})
	suite.Target(b, (took - settle).Seconds(), "s-beyond-settle", 60)
}
