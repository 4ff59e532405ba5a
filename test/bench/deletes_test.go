//go:build bench

package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// Each Cluster has a namespace, an AcmeCluster that names a Secret, and five Machines with their provider's.
func BenchmarkDeletionOrder(b *testing.B) {
	const (
		clusters = 2000
		on, off  = "deletionOrder: {mode: deny}", "deletionOrder: {mode: off}"
	)
	p := suite.OwnPlane(b)
	require.NoError(b, errors.Join(
		p.InstallClusterAPI("clusters", "machinedeployments", "machinesets", "machinepools"), p.InstallAcme(), p.StartGarbageCollector()))
	networks, secrets := make([]client.Object, clusters), make([]client.Object, clusters)
	suite.InParallel(b, clusters, func(i int) (err error) {
		networks[i], secrets[i], err = addCluster(p, fmt.Sprint("ns-", i))
		return err
	})

	machinesCRD := plane.Object(plane.ProviderCRD("cluster-api", "cluster.x-k8s.io", "Machine"))
	release, err := p.Install("topology-guard", off)
	require.NoError(b, err)
	var emptying [2][]time.Duration
	var peaks [2]float64
	var burstPeak float64
	var ofNetworks, ofSecrets []time.Duration
	for range 3 {
		for side, values := range []string{off, on} {
			require.NoError(b, release.Upgrade(values))
			pod, err := release.StartPod()
			require.NoError(b, err)
			if values == on {
				suite.AwaitEqual(b, true, func() bool { return p.Delete(ctx, secrets[clusters-1], client.DryRunAll) != nil })
				ofNetworks = append(ofNetworks, timeRefusals(b, p, networks)...)
				ofSecrets = append(ofSecrets, timeRefusals(b, p, secrets)...)
				suite.Target(b, 1000*suite.Median(timeRefusals(b, p, slices.Repeat([]client.Object{machinesCRD}, 9))), "crd-ms", 200)
				suite.Target(b, medianOfUnneeded(b, p), "unneeded-ms", 15)
			}
			emptying[side] = append(emptying[side], deleteNamespaceOfSecrets(b, p))
			peaks[side] = max(peaks[side], usageOf(b, pod.Process).peakMiB)
			if values == on { // The other side has no such burst, so it comes after the comparison.
				suite.Target(b, refuseAtOnce(b, p, networks[:300]).Seconds(), "300-at-once-s", 3)
				burstPeak = max(burstPeak, usageOf(b, pod.Process).peakMiB)
			}
			pod.Crash()
		}
	}
	suite.Target(b, 1000*suite.Median(ofNetworks), "cluster-ms", 15)
	suite.Target(b, 1000*suite.Median(ofSecrets), "secret-ms", 15)
	suite.Figure(b, suite.Median(emptying[0]), "namespace-s-off")
	suite.Target(b, suite.Median(emptying[1])/suite.Median(emptying[0]), "namespace-x", 2)
	suite.Figure(b, peaks[0], "MiB-off")
	suite.Target(b, burstPeak, "MiB", 64)
	suite.Target(b, peaks[1]-peaks[0], "MiB-more", 15)
}

func addCluster(p *plane.Plane, namespace string) (network, secret client.Object, err error) {
	padding := " annotation=padding=" + strings.Repeat("x", 6000) // Up to the size of a real one.
	secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "prod-credentials"}}
	err = errors.Join(p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}), p.Create(ctx, secret))
	add := func(kind, name, words string) client.Object {
		part, failure := p.AddPart(namespace, kind, name, words+padding)
		err = errors.Join(err, failure)
		return part
	}
	add("Cluster", "prod", "")
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		add("Machine", name, "finalizer=machine.cluster.x-k8s.io")
		add("AcmeMachine", name, "finalizer=acme.test/vm")
	}
	network = add("AcmeCluster", "prod", "finalizer=acme.test/network")
	return network, secret, err
}

// timeRefusals sends nine deletes, far enough apart that each pays for a TLS handshake.
func timeRefusals(b *testing.B, p *plane.Plane, objects []client.Object) (times []time.Duration) {
	ticks := time.Tick(1100 * time.Millisecond)
	for _, obj := range objects[:9] {
		<-ticks
		times = append(times, suite.Timed(func() { require.ErrorContains(b, p.Delete(ctx, obj), "is still needed") }))
	}
	return times
}

// refuseAtOnce times the deletes from the first request to the last answer, each of which must be a refusal for a reason.
func refuseAtOnce(b *testing.B, p *plane.Plane, objects []client.Object) time.Duration {
	return suite.Timed(func() {
		var deletes sync.WaitGroup
		for _, obj := range objects {
			deletes.Go(func() { assert.ErrorContains(b, p.Delete(ctx, obj), "is still needed") })
		}
		deletes.Wait()
	})
}

// medianOfUnneeded is that of deleting a Secret which nothing needs.
func medianOfUnneeded(b *testing.B, p *plane.Plane) float64 {
	var times []time.Duration
	ticks := time.Tick(200 * time.Millisecond)
	for range 15 {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns-0", Name: suite.Unique("spare")}}
		require.NoError(b, p.Create(ctx, secret))
		<-ticks
		times = append(times, suite.Timed(func() { require.NoError(b, p.Delete(ctx, secret)) }))
	}
	return 1000 * suite.Median(times)
}

// deleteNamespaceOfSecrets times that from the delete until the namespace has gone.
func deleteNamespaceOfSecrets(b *testing.B, p *plane.Plane) time.Duration {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: suite.Unique("secrets")}}
	require.NoError(b, p.Create(ctx, namespace))
	suite.InParallel(b, 1000, func(i int) error {
		meta := metav1.ObjectMeta{Namespace: namespace.Name, Name: fmt.Sprint("secret-", i)}
		return p.Create(ctx, &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"value": make([]byte, 1024)}})
	})
	return suite.Timed(func() {
		_, err := p.Kubectl("delete", "namespace", namespace.Name)
		require.NoError(b, err)
	})
}
