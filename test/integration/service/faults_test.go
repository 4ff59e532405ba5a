package service

import (
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestOneReplicaIsKilledAndAnotherHangs(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, "webhook: {timeoutSeconds: 1}")
	g.Start()
	s := suite.StartStream(g)
	s.Await()
	g.Pods[0].Kill() // Its endpoint lingers.
	s.Await()
	g.Pods[0].SetEndpoint(false)

	g.Start()
	g.Pods[1].Hang() // The kernel still accepts its connections.
	s.Await()
	g.Pods[1].Signal(syscall.SIGCONT)
	s.Await()
	s.Check(suite.Never)
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, "shutdownDelaySeconds: 1")
	g.Start()
	s := suite.StartStream(g)
	s.Await()
	s.Roll(g.Pods...)
	s.Check(suite.Never)
	require.Empty(t, s.FailedStrips)
	require.NotContains(t, slices.Collect(maps.Values(s.Answers)), policy.Denied)
}
