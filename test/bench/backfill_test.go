//go:build bench

package bench

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func BenchmarkBackfillWithTwoReplicas(b *testing.B) {
	const objects = 400
	var rates []float64
	for replicas := 1; replicas <= 2; replicas++ {
		g, proxy := suite.InstallOn(b, suite.Shared, suite.Injecting), suite.NewProxy(b)
		suite.InParallel(b, objects, func(int) error {
			return suite.Shared.Create(ctx, plane.Object(plane.WorkerYAML("MachineSet", g.Name, suite.Unique("old"))))
		})
		took := suite.Timed(func() {
			for range replicas {
				g.StartVia(proxy.Config)
			}
			g.AwaitMetric(objects, suite.Objects, `state="protected"`)
		})
		rates = append(rates, objects/took.Seconds())
		suite.Figure(b, rates[replicas-1], fmt.Sprint("per-s-with-", replicas))
		patches := float64(len(proxy.Requests("PATCH")))
		suite.Target(b, 100*(patches-objects)/patches, fmt.Sprint("percent-conflicts-with-", replicas), 5)
	}
	suite.Target(b, rates[0]/rates[1], "x-time-of-one", 1)
}

// The service's CPU for a change to each of 2,000 selected namespaces, with no object in them and then with five in each.
func BenchmarkAChangeToANamespace(b *testing.B) {
	const namespaces, each = 2000, 5
	p := suite.OwnPlane(b)
	g := suite.InstallOn(b, p, "rules: {maps: {resource: configmaps, finalizers: [test.io/a], selector: {matchLabels: {a: b}}, inject: true, mode: audit}}")
	namespace := func(i int) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("ns-", i%namespaces), Labels: map[string]string{"guard": g.Name}}}
	}
	suite.InParallel(b, namespaces, func(i int) error { return p.Create(ctx, namespace(i)) })
	pod := g.Start()
	var seconds []float64
	for _, objects := range []int{0, namespaces * each} {
		suite.InParallel(b, objects, func(i int) error {
			return p.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace(i).Name, Name: fmt.Sprint(i), Labels: map[string]string{"a": "b"}, Finalizers: []string{"test.io/a"},
			}})
		})
		g.AwaitMetric(objects, suite.Objects, `rule="maps"`, `state="protected"`)
		before := usageOf(b, pod.Process).cpuSeconds
		suite.InParallel(b, namespaces, func(i int) error {
			return p.Patch(ctx, namespace(i), suite.Merge(fmt.Sprintf(`{"metadata":{"labels":{"round":"%d"}}}`, objects)))
		})
		seconds = append(seconds, usageOf(b, pod.Process).cpuSeconds-before)
	}
	suite.Figure(b, seconds[1]/namespaces*1e6, "µs")
	suite.Target(b, seconds[1]/seconds[0], "x-empty", 1.5)
}
