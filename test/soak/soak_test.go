//go:build soak

// Package soak races writes against every fault that the service should survive.
package soak

import (
	"context"
	"flag"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

var (
	ctx    = context.Background()
	writes = flag.Int64("writes", 3000, "how many writes to send")
)

func TestMain(m *testing.M) {
	suite.MainAtFullSpeed(m, func() error { return suite.Shared.InstallAcme() })
}

// deployment plays the Deployment's controller and the kubelet for two replicas.
type deployment struct {
	*suite.Guard
	t        *testing.T
	replicas [2]*plane.Pod
	upgrades int
	load     *load
	// leaving are the pods that an upgrade has replaced. A Deployment does not wait for them.
	leaving []*plane.Pod
}

// values are by turns the defaults, and mode deny with a named rule switched on beneath the wildcard.
func (f *deployment) values() []string {
	return []string{suite.WithCertManager, "{shutdownDelaySeconds: 1, webhook: {timeoutSeconds: 2}}", []string{
		"{}", "{mode: deny, rules: {machinesets-core: {enabled: true}}}",
	}[f.upgrades%2]}
}

// kill leaves the API server calling a replica that is not ready until it has heard of that, or while there is no other.
func (f *deployment) kill(which ...int) {
	end := f.load.beginFault()
	for _, i := range which {
		f.replicas[i].Crash()
		suite.AwaitEqual(f.t, 0, f.replicas[i].Connections)
	}
	if len(which) == len(f.replicas) {
		f.replicas[which[0]] = f.Start()
		which = which[1:]
	}
	end()
	for _, i := range which {
		f.replicas[i] = f.Start()
	}
}

func (f *deployment) hang(i int) {
	defer f.load.beginFault()()
	f.replicas[i].Hang()
	time.Sleep(3 * time.Second) // The fault itself: longer than the entries' timeout.
	f.replicas[i].Signal(syscall.SIGCONT)
}

func (f *deployment) swapCertificate() {
	renewed := f.Renew()
	for _, pod := range f.replicas {
		require.NoError(f.t, pod.SyncCertificate())
		f.AwaitServed(strings.TrimPrefix(pod.Webhook, "https://"), renewed)
	}
}

func (f *deployment) upgrade() {
	f.upgrades++
	f.Upgrade(f.values()...)
	for i, old := range f.replicas {
		f.replicas[i] = f.Start()
		old.Delete()
		f.leaving = append(f.leaving, old)
	}
}

func TestSoak(t *testing.T) {
	t.Parallel()
	suite.StartCertManager(t, suite.Shared)
	f := &deployment{Guard: suite.Prepare(t, suite.Shared), t: t}
	f.Install(f.values()...)
	f.AwaitTrust()
	f.replicas = [2]*plane.Pod{f.Start(), f.Start()}

	l := startLoad(t, f.Guard)
	f.load = l
	random, counts := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	faults := []struct {
		name string
		do   func()
	}{
		{"kills", func() { f.kill(random.IntN(2)) }}, {"hangs", func() { f.hang(random.IntN(2)) }},
		{"certificate swaps", f.swapCertificate}, {"upgrades", f.upgrade}, {"outages", func() { f.kill(0, 1) }},
	}
	for round := 0; round < len(faults) || l.sent.Load() < *writes; round++ {
		fault := faults[round%len(faults)]
		fault.do()
		counts[fault.name]++
		next := l.sent.Load() + min(*writes/int64(len(faults)), 2000)
		suite.AwaitEqual(t, true, func() bool { return l.sent.Load() >= next || t.Failed() })
		if t.Failed() {
			break
		}
	}
	l.stop()
	t.Log(counts)
	for _, pod := range f.leaving {
		require.NoError(t, pod.Wait())
		require.NotContains(t, pod.Stderr(), "Closing the connections", "the API server has dropped them first")
	}
	l.check(f.Audit())
}
